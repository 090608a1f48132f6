"""Which learner a policy gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...models.hyperparameters import Learning
from ...models.learner import Learner
from ...models.networks.torch_support import missing_torch
from ...models.policy import Description, Policy, TableDescription, is_frozen, with_learning
from ...models.tables.planning import Planner
from ...models.tables.q_learning import QLearner
from ...models.transitions import Transition


def why_it_cannot_learn(description: Description) -> str | None:
    if is_frozen(description):
        return "the module is frozen, so it cannot learn"
    return None if description.tabular else missing_torch("learning a network")


def learner_for(policy: Policy) -> Learner:
    """It takes over a table's rows, and changes them in place."""
    if isinstance(policy.description, TableDescription):
        return (Planner if policy.description.learning.algo == "planning" else QLearner)(policy)
    if why_it_cannot_learn(policy.description):
        return _Unchanging(policy)
    from ...models.networks.dqn import DqnLearner

    return DqnLearner(policy, np.random.default_rng())


def reconfigured(learner: Learner, learning: Learning) -> Learner:
    """The same one, or under another `algo` a new one that starts from its values."""
    old = learner.candidate()
    if getattr(learning, "algo", None) != getattr(old.description.learning, "algo", None):
        return learner_for(with_learning(learner.keepable(), learning))
    learner.configure(learning)
    return learner


@dataclass
class _Unchanging(Learner):
    """For a network that cannot learn, but can still be configured, replaced and rolled back."""

    policy: Policy

    def configure(self, learning: Any) -> None:
        self.policy = with_learning(self.policy, learning)

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        return 0.0

    def candidate(self) -> Policy:
        return self.policy

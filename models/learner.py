"""What the service and the trainer ask of a learner. Only the learner knows which kind it is."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from .networks.layers import Arrays
from .policy import Policy, TableDescription
from .tables.q_learning import QLearner
from .tables.table import Rows
from .transitions import Transition


class Learner(Protocol):
    # What it minimises, on its latest update.
    loss: float
    # How many updates have been left out, since they would have passed the bound on values.
    left_out: int

    @property
    def replay_size(self) -> int:
        """How many of the latest transitions `restore` can use."""

    def configure(self, learning: Any) -> None: ...

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        """Returns the mean size of the TD errors. What does not fit in `seconds` is dropped."""

    def candidate(self) -> Policy:
        """All that it has learned so far, in values that it may go on changing."""

    def keepable(self) -> Policy:
        """The candidate, in values that stay as they are."""

    def probes(self) -> bytes:
        """A sample of the states that it has learned from, to keep with a candidate."""

    def stay_near(self, proven: Policy | None) -> None:
        """From now on, `servable` chooses nearly as this policy does."""

    def servable(self) -> Policy:
        """As much of the candidate as may be served. Raises ArithmeticError if it has diverged."""

    def changed_rows(self) -> Rows | None:
        """Those updated since this was last asked; None if any value may have been."""

    def snapshot(self, with_replay: bool = False) -> Arrays:
        """What resuming needs, beside the values."""

    def restore(self, snapshot: Arrays, replay: Sequence[Transition] = ()) -> None: ...


def learner_for(policy: Policy, random: np.random.Generator | None = None) -> Learner:
    """It takes over a table's rows, and changes them in place."""
    if isinstance(policy.description, TableDescription):
        return QLearner(policy)
    from .networks.dqn import DqnLearner

    return DqnLearner(policy, random or np.random.default_rng())

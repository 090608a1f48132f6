"""What a policy learns by once it is served: its defaults, and an operator's overrides."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from .exploration import epsilon_at
from .guard.rule import value_bound
from .hyperparameters import Learning, TableLearning, changed
from .policy import Policy, with_learning

Settings = TypeVar("Settings", bound=Learning)

# How many times the largest reward of training a live one may be.
JACKPOT = 1000


def table_bound(learning: TableLearning, training: dict[str, Any] | None) -> float:
    """How large a trained table's values may grow. A wider `reward_range` raises it in step."""
    training = training or {}
    usual = training.get("largest_reward", training.get("largest_value"))
    if learning.reward_range is None or not isinstance(usual, float | int):
        return math.inf
    usual = max(usual, max(map(abs, learning.reward_range)) / JACKPOT)
    return value_bound(usual, learning.gamma, abs(learning.initial_value))


def live_settings(learning: Settings, largest_reward: float) -> Settings:
    bound = JACKPOT * largest_reward
    accepted = learning.reward_range or ((-bound, bound) if bound > 0 else None)
    return replace(learning, **learning.once_trained(), reward_range=accepted)


Overrides = dict[str, Any]

SCHEDULE = ("epsilon", "epsilon_decay", "epsilon_floor", "epsilon_steps")
# Q-values mean something else under other settings of these, so they go with the version.
_OF_THE_VALUES = ("gamma", "algo", "initial_value", "reward_scale", "reward_clip")


def differences(old: Learning, new: Learning) -> dict[str, Any]:
    return {name: value for name, value in asdict(new).items() if value != getattr(old, name)}


def patched(learning: Settings, changes: Mapping[str, Any], explored: int) -> Settings:
    """As `changed`, but a schedule that is only stopped stays at the ε that it has reached."""
    new = changed(learning, changes)
    if new.epsilon_decay == "constant" and "epsilon" not in changes:
        return changed(new, {"epsilon": epsilon_at(learning, explored)})
    return new


def overrides_from(old: Learning, new: Learning) -> Overrides:
    """A new ε brings its whole schedule, since that decides what it means."""
    names = differences(old, new).keys() - _OF_THE_VALUES
    if names & {"epsilon", "epsilon_decay"}:
        names |= {*SCHEDULE}
    return {name: getattr(new, name) for name in sorted(names)}


def with_overrides(policy: Policy, overrides: Overrides) -> Policy:
    return with_learning(policy, changed(policy.description.learning, overrides))

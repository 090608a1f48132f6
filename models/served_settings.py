"""What a policy learns by once it is served: its defaults, and an operator's overrides."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from .guard.bounds import value_bound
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

SCHEDULE = ("exploration", "epsilon", "epsilon_decay", "epsilon_floor", "epsilon_steps")
# Q-values mean something else under other settings of these, so they go with the version.
OF_THE_VALUES = ("gamma", "algo", "initial_value", "reward_scale", "reward_clip")


def differences(old: Learning, new: Learning) -> dict[str, Any]:
    return {name: value for name, value in asdict(new).items() if value != getattr(old, name)}


def patched(learning: Settings, changes: Mapping[str, Any], epsilon: float) -> Settings:
    """As `changed`, for a policy whose ε has got to `epsilon`, and must not rise unasked."""
    edited = differences(learning, changed(learning, changes)).keys()
    # Among settings that were sent back as they came, an edited one still asks for its method.
    methods = {"algo": ("alpha",), "exploration": SCHEDULE[1:]}
    unedited = {name for name, its in methods.items() if name not in edited and edited & {*its}}
    new = changed(learning, {name: changes[name] for name in changes.keys() - unedited})
    if new.epsilon_decay == "constant" and "epsilon" not in changes:
        return replace(new, epsilon=epsilon if new.exploration == "epsilon" else new.epsilon)
    if learning.exploration != new.exploration == "epsilon" and not edited & {*SCHEDULE[1:4]}:
        return replace(new, epsilon_floor=min(new.epsilon_floor, epsilon))
    return new


def of_the_game(learning: Learning) -> Overrides:
    """Those of its settings that are about the game and its players, if they were given."""
    given = differences(type(learning)(), learning)
    return {name: given[name] for name in ("download", "quorum", "reward_range") if name in given}


def overrides_from(old: Learning, new: Learning) -> Overrides:
    """A new ε brings its whole schedule, since that decides what it means."""
    names = differences(old, new).keys() - OF_THE_VALUES
    if names & {"exploration", "epsilon", "epsilon_decay"}:
        names |= {*SCHEDULE}
    return {name: getattr(new, name) for name in sorted(names)}


def with_overrides(policy: Policy, overrides: Overrides) -> Policy:
    return with_learning(policy, changed(policy.description.learning, overrides))

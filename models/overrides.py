"""The settings that an operator has changed on a served policy. They outlast its versions."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict

from .exploration import Settings, epsilon_at
from .hyperparameters import Learning, changed
from .policy import Policy, with_learning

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

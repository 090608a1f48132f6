"""One step of experience, and the checks that admit one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from . import limits
from .errors import Invalid, shown, unknown_name
from .spaces import Mask, State

# What the items of a transition that is written as a list are.
SHORT_FORM = ("state", "action", "reward", "next_state", "terminated")


class Transition(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A checked transition. The log, and a message's digest, have its fields by position."""

    state: State
    action: int
    reward: float
    # None only if terminated.
    next_state: State = None
    # The game ended: nothing can be earned after this.
    terminated: bool = False
    # The episode was cut short, but `next_state` still has a future.
    truncated: bool = False
    episode: str | None = None
    next_mask: Mask | None = None
    next_action: int | None = None
    # How likely the action was, and the version that chose it.
    probability: float | None = None
    version: int | None = None

    @property
    def skill(self) -> float | None:
        return None

    @property
    def sender(self) -> str:
        return ""


class EasyTransition(Transition, array_like=True, gc=False):
    """One that may have been played below the best. The others' digests have no place for that."""

    skill: float | None = None


class SentTransition(EasyTransition, array_like=True, gc=False):
    """One that was read from a log, which keeps the sender once for each message."""

    sender: str = ""


def transition_from(fields: dict[str, Any]) -> Transition:
    """From fields that have each been checked."""
    # Games compute `done` as "terminated or truncated".
    if fields.pop("done", False) and not fields.get("truncated"):
        fields["terminated"] = True
    if fields.get("skill") == 1:
        del fields["skill"]
    kind = EasyTransition if "skill" in fields else Transition
    step = SentTransition(**fields) if "sender" in fields else kind(**fields)
    if step.terminated:
        return step
    if step.next_state is None:
        raise Invalid("this field is required unless terminated is true", "next_state")
    if step.next_mask is not None and not any(step.next_mask):
        raise Invalid("no action is legal, yet terminated is not true", "next_mask")
    return step


def number(value: Any) -> float:
    if type(value) is not float and type(value) is not int:
        raise Invalid(f"expected a number, got {shown(value)}")
    if not abs(value) <= limits.FLOAT32_MAX:
        raise Invalid(f"{value} is not a finite 32-bit number")
    return float(value)


def flag(value: Any) -> bool:
    if value not in (False, True):
        raise Invalid(f"expected true or false, got {shown(value)}")
    return bool(value)


Check = Callable[[Any], Any]
Reader = Callable[[Any], dict[str, Any]]


def field_reader(
    checks: Mapping[str, Check], unset: Mapping[str, tuple[Any, ...]], required: Sequence[str]
) -> Reader:
    """A function that checks one message, and gives the fields that are set.

    `unset` has, for each field, the values that are the same as leaving it out.
    """

    def read(message: Any) -> dict[str, Any]:
        if type(message) is not dict:
            raise Invalid(f"expected a JSON object, got {shown(message)}")
        checked = {}
        for name, value in message.items():
            if name not in checks:
                raise Invalid(unknown_name("field", name, checks), name[:100])
            if value or value not in unset[name]:
                try:
                    checked[name] = checks[name](value)
                except Invalid as error:
                    raise error.within(name) from None
        for name in required:
            if name not in checked:
                raise Invalid("this field is required", name)
        return checked

    return read

"""The one shape that a trained table's states have. A state of another could never match a row."""

from collections.abc import Callable
from contextlib import suppress

import orjson

from ..errors import Invalid, shown
from ..policy import Policy
from ..spaces import DiscreteStates

_NUMBER, _TEXT = "a whole number", "text"


def shape_check(policy: Policy) -> Callable[[str, str], None] | None:
    """Takes a state's key and its field's name. None for a table that began blank, or is mixed."""
    states = policy.description.states
    if not isinstance(states, DiscreteStates):
        return None
    rows = policy.rows
    shapes = set(map(_shape, rows if policy.description.training else ()))
    if states.grid:
        shapes.add(_NUMBER)
    if _TEXT in shapes:  # a board written as text may happen to be all digits
        shapes.discard(_NUMBER)
    if len(shapes) != 1:
        return None
    (wanted,) = shapes
    accepted = (wanted, _NUMBER) if wanted == _TEXT else (wanted,)
    example = shown(states.written(next(iter(rows), "0")))

    def check(key: str, field: str) -> None:
        if key not in rows and (shape := _shape(key)) not in accepted:
            raise Invalid(
                f"each state of this table is {wanted}, such as {example}; got {shape}", field
            )

    return check


def _shape(key: str) -> str:
    if not key.startswith(("[", "{")):
        return _NUMBER if key.removeprefix("-").isdigit() else _TEXT
    with suppress(orjson.JSONDecodeError):
        if type(state := orjson.loads(key)) is list:
            return f"a list of {len(state)}"
        return f"an object with {', '.join(state)[:200]}"
    return _TEXT

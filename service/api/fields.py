"""Marshmallow fields whose checks are plain functions, and a quick way to apply them.

`Schema.load` visits every declared field and costs more than answering the request. A `reader`
visits only the fields that a message has.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from marshmallow import Schema, fields

from ...models.errors import Invalid, shown
from ...models.policy import Description
from ...models.spaces.builds import Builds
from ...models.transitions import Check, Reader, field_reader
from . import limits

# What engines that cannot leave a field out send in its place.
UNSET: tuple[Any, ...] = (None, "", [])


class Context(NamedTuple):
    """What a message to one policy is checked against."""

    description: Description
    builds: Builds


class Checked(fields.Raw):
    """A field with a check for each policy, and its JSON Schema for the OpenAPI document."""

    def __init__(
        self,
        check: Callable[[Context], Check],
        json_schema: dict[str, Any],
        description: str,
        *,
        required: bool = False,
        unset: tuple[Any, ...] = UNSET,
    ) -> None:
        metadata = {**json_schema, "description": description}
        super().__init__(required=required, allow_none=not required, metadata=metadata)
        self.check = check
        self.unset = () if required else unset


def reader(schema: type[Schema], context: Context) -> Reader:
    """A function that checks one message to this policy, and gives the fields that are set."""
    declared = {
        name: field for name, field in schema._declared_fields.items() if isinstance(field, Checked)
    }
    checks = {name: field.check(context) for name, field in declared.items()}
    unset = {name: field.unset for name, field in declared.items()}
    required = [name for name, field in declared.items() if field.required]
    return field_reader(checks, unset, required)


def always(check: Check) -> Callable[[Context], Check]:
    """For a check that is the same for every policy."""
    return lambda _context: check


def each(check: Check, most: int = limits.BATCH) -> Check:
    """A check for a list of what `check` takes."""

    def check_all(values: Any) -> list[Any]:
        if type(values) is not list:
            raise Invalid(f"expected a list, got {shown(values)}")
        if len(values) > most:
            raise Invalid(f"a batch may have up to {most:,} items, got {len(values):,}")
        checked: list[Any] = []
        try:
            checked.extend(map(check, values))
        except Invalid as error:
            raise error.within(f"[{len(checked)}]") from None
        return checked

    return check_all


def batch_limit(description: Description, states_each: int) -> int:
    """How many items of that many states one message may have."""
    size = states_each * getattr(description.states, "bytes_each", 1)
    return min(limits.BATCH, limits.INPUT_BYTES // size)


def share(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise Invalid(f"expected a number from 0 to 1, got {shown(value)}")
    return float(value)


def count(value: Any) -> int:
    if type(value) not in (int, float) or not 0 <= value < 2**53 or value % 1:
        raise Invalid(f"expected a whole number, 0 or more, got {shown(value)}")
    return int(value)


def positive(value: Any) -> int:
    if not (checked := count(value)):
        raise Invalid("expected 1 or more, got 0")
    return checked


def label(value: Any) -> str:
    """A name that the client chose: text, or a whole number."""
    if type(value) is str and len(value) <= limits.ID_CHARACTERS and "\0" not in value:
        return value
    if type(value) is int or (type(value) is float and value % 1 == 0 and abs(value) <= 2**53):
        return str(int(value))
    raise Invalid(
        f"expected a whole number or up to {limits.ID_CHARACTERS} characters, got {shown(value)}"
    )

"""Checking the fields of a message, whether a game sent it or a log holds it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .errors import Invalid, shown, unknown_name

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

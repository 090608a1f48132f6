"""The versioned description that both kinds of policy file carry."""

from typing import Any, TypeVar

import msgspec

from ..errors import Invalid, shown
from ..policy import Description, NetworkDescription, TableDescription

FORMAT_VERSION = 1

Kind = TypeVar("Kind", bound=Description)


def header_of(description: Description) -> dict[str, Any]:
    return {"format": "qloop", "format_version": FORMAT_VERSION, **msgspec.to_builtins(description)}


def description_in(header: Any, kind: type[Kind]) -> Kind:
    if not isinstance(header, dict) or header.get("format") != "qloop":
        raise Invalid('not a policy written by qloop: it lacks "format": "qloop"')
    if (version := header.get("format_version")) != FORMAT_VERSION:
        raise Invalid(
            f"it has format version {shown(version)} and this qloop reads {FORMAT_VERSION}: "
            "upgrade qloop"
        )
    try:
        return msgspec.convert(header, kind)
    except msgspec.ValidationError as error:
        raise Invalid(str(error)) from None


def any_description_in(header: Any) -> Description:
    is_network = isinstance(header, dict) and header.get("kind") == "dqn"
    return description_in(header, NetworkDescription if is_network else TableDescription)

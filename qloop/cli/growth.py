"""`qloop grow`, and the options that it shares with `qloop convert`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
import orjson

from ..models.errors import Invalid
from .options import url_option

Command = TypeVar("Command", bound=Callable[..., Any])


def _fields(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any] | None:
    from ..models.spaces.fields import TYPES

    fields: dict[str, Any] = {}
    for text in given:
        name, _, form = (part.strip() for part in text.partition("="))
        if text.lstrip().startswith("{"):
            fields |= _json(text)
        elif not form:
            raise Invalid(f"expected NAME=TYPE or NAME=CHOICE,…, got {text!r}", "--add-fields")
        elif form.startswith(("{", "[")):
            fields[name] = _json(form)
        else:
            fields[name] = form if form in TYPES else _names(form)
    return fields or None


def _json(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise Invalid(f"not valid JSON: {error}", "--add-fields") from None


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _actions(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> int | list[str] | None:
    if text is not None and not text.strip("0 "):
        raise Invalid("has no effect: expected names, or a count of 1 or more", "--add-actions")
    return None if text is None else int(text) if text.isdecimal() else _names(text)


def growth_options(command: Command) -> Command:
    fields = click.option(
        "--add-fields",
        multiple=True,
        callback=_fields,
        metavar="NAME=TYPE|JSON",
        help="A field to add, as in shield=flag; or choices, as in weapon=axe,club; or JSON.",
    )
    actions = click.option(
        "--add-actions",
        callback=_actions,
        metavar="COUNT|NAME,…",
        help="Actions to add after the old ones.",
    )
    return fields(actions(command))


@click.command()
@click.argument("policy")
@growth_options
@url_option
def grow(policy: str, url: str, **added: Any) -> None:
    """Add fields, choices or actions to a served POLICY. Old builds of the game go on working."""
    from ..remote import Remote

    if not any(added.values()):
        raise click.UsageError("Give --add-fields, --add-actions or both.")
    remote = Remote(url, policy)
    about = remote.settled(remote.call("PATCH", "", added))
    fields = f" and the fields {list(about['fields'])}" if about["fields"] else ""
    click.echo(f"{policy} has the actions {about['actions']}{fields}.")

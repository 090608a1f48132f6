"""Expanding `~` and wildcards, which the shells of Windows leave to each program."""

import glob
import os
import re

import click


class _Argument(str):
    """An object of its own, so that two arguments with the same text can be told apart."""


def expanded(command: click.Command, arguments: list[str]) -> list[str]:
    """Wildcards count only where the command expects a path: `--origins *` names no files."""
    given = [_Argument(_with_home(argument)) for argument in arguments]
    parser = command.make_parser(click.Context(command, resilient_parsing=True))
    values = parser.parse_args(list(given))[0]
    paths: set[int] = set()
    for parameter in command.params:
        if isinstance(parameter.type, click.Path):
            value = values.get(str(parameter.name))
            paths.update(map(id, value if isinstance(value, (list, tuple)) else [value]))
    return [
        match for one in given for match in (_matches(str(one)) if id(one) in paths else [str(one)])
    ]


def _with_home(argument: str) -> str:
    return os.path.expanduser(argument) if re.match(r"~($|[/\\])", argument) else argument  # noqa: PTH111


def _matches(pattern: str) -> list[str]:
    if os.path.lexists(pattern):  # a name may have brackets in it
        return [pattern]
    return sorted(glob.glob(pattern, recursive=True)) or [pattern]  # noqa: PTH207

"""The arguments and options that several commands take."""

import glob
import os
import re
from pathlib import Path

import click

FILE = click.Path(dir_okay=False, path_type=Path)
episodes_option = click.option(
    "--episodes", default=100, type=click.IntRange(1), show_default=True, help="How many to play."
)
seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0), show_default=True, help="The first episode's seed."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
columns_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=COLUMN",
    help="With --from: which column holds a field, as in terminated=fin, state=x,y or "
    "state=pos_*. ignore=COLUMN leaves one out.",
)
without_option = click.option(
    "--without", multiple=True, metavar="SENDER", help="With --from: leave this sender out."
)
url_option = click.option(
    "--url",
    default=lambda: f"http://127.0.0.1:{os.environ.get('QLOOP_PORT', 8000)}",
    envvar="QLOOP_URL",
    show_default="this machine, on QLOOP_PORT or 8000",
    show_envvar=True,
    help="Where the service is. If it needs a key, put one in QLOOP_KEY.",
)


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

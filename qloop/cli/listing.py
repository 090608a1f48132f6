"""The commands that show what to roll back to, and whom to rebuild without."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from .options import url_option

_EVENTS = 3


@click.command()
@click.argument("policy")
@click.option("--save", is_flag=True, help="First save the served values as a new version.")
@url_option
def versions(policy: str, save: bool, url: str) -> None:
    """List a served POLICY's versions and latest events. Returns are those that anyone reported."""
    from ..remote import Remote

    remote = Remote(url, policy)
    if save:
        remote.settled(remote.call("POST", "/versions"))
    reply = remote.call("GET", "/versions")
    rows = [
        [one["version"], one["origin"], _when(one), one["episodes"], one["mean_return"]]
        for one in reply["versions"]
    ]
    _echo_table(["Version", "Origin", "Saved", "Episodes", "Return"], rows)
    since = (
        f", and {count:,} transitions learned since" if (count := reply["learned_since"]) else ""
    )
    click.echo(f"Served: version {reply['version']}{since}.")
    about = remote.call("GET")
    if about["serving"]["trial"]:
        click.echo(f"Waiting for {about['serving']['waiting_for']}.")
    for event in about["events"][-_EVENTS:]:
        click.echo(f"{_when(event)}  {_cell(event['detail'])}")
    _echo_hints(about)


@click.command()
@click.argument("policy")
@click.option("--since", type=click.IntRange(0), help="Read the log after this revision.")
@url_option
def senders(policy: str, since: int | None, url: str) -> None:
    """List who sent a served POLICY its latest 100,000 transitions, the busiest first."""
    from ..remote import Remote

    remote = Remote(url, policy)
    reply = remote.call("GET", "/senders" if since is None else f"/senders?since={since}")
    rows = [
        [
            _marked(one),
            *(one[name] for name in ("transitions", "episodes", "mean_return")),
            "{:g} to {:g}".format(*one["rewards"]),
            _when(one),
        ]
        for one in reply["senders"]
    ]
    _echo_table(["Sender", "Transitions", "Episodes", "Return", "Rewards", "Last heard"], rows)
    if more := reply["total"] - len(rows):
        click.echo(f"And {more:,} who sent less.")
    _echo_hints(remote.call("GET"))


def _marked(sender: dict[str, Any]) -> str:
    count = sender["undone_transitions"]
    undone = " (undone)" if sender["undone"] else f" ({count:,} undone)" if count else ""
    return f"{sender['sender'] or '(none)'}{undone}{' (blocked)' * sender['blocked']}"


def _when(about: dict[str, Any]) -> str:
    return f"{datetime.fromtimestamp(about['time']):%Y-%m-%d %H:%M:%S}"


def _cell(value: Any) -> str:
    if isinstance(value, str):  # a player chooses their own name, and must not steer the terminal
        return value if value.isprintable() else ascii(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _echo_table(headings: Sequence[str], rows: list[list[Any]]) -> None:
    lines = [headings, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _echo_hints(about: dict[str, Any]) -> None:
    for hint in about["hints"]:
        click.echo(f"Hint: {_cell(hint)}")

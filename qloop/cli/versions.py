"""The commands that list and move a served policy's versions, and list its senders."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid
from ..service.wording import figure
from .options import FILE, url_option
from .reports import read_policy, write_keeping


@click.command()
@click.argument("file", type=FILE)
@click.option("--name", help="The policy to update or create; by default the file's name.")
@click.option("--trial", is_flag=True, help="Serve it only once it has won a trial.")
@url_option
def push(file: Path, name: str | None, trial: bool, url: str) -> None:
    """Upload a policy file to a running service, as data."""
    from ..models.files import policy_name
    from ..models.files.packed import pack
    from ..remote import Remote

    remote, content = (
        Remote(url, policy_name(file) if name is None else name),
        pack(read_policy(file)),
    )
    reply = remote.call("POST", "/versions?trial=true" if trial else "/versions", content)
    state = "on trial" if remote.settled(reply)["serving"]["trial"] and trial else "being served"
    click.echo(f"Version {reply['version']} of {reply['name']} is {state}.")


@click.command()
@click.argument("policy")
@click.option(
    "--version",
    type=click.IntRange(1),
    help="The version to start from; by default the last from before that sender came.",
)
@click.option("--without", required=True, metavar="SENDER", help="Whose transitions to leave out.")
@click.option(
    "--ignore-rollbacks",
    is_flag=True,
    help="Also learn what a rollback or an upload has left behind.",
)
@url_option
def rebuild(policy: str, url: str, **request: Any) -> None:
    """Learn a served POLICY again from one of its versions, without one sender."""
    _command(url, policy, "/rebuild", request, "rebuilt")


@click.command()
@click.argument("policy")
@click.option("--version", required=True, type=click.IntRange(1), help="The version to serve.")
@url_option
def rollback(policy: str, version: int, url: str) -> None:
    """Serve a saved version of a POLICY again. What it has learned is kept as a version."""
    from ..remote import Remote

    remote = Remote(url, policy)
    about = remote.settled(remote.call("POST", "/rollback", {"version": version}))
    click.echo(f"{policy}: version {about['version']} is served, as it was saved.")


@click.command()
@click.argument("policy")
@click.argument("sender")
@click.option("--undo", is_flag=True, help="Screen it again, like any other.")
@url_option
def trust(policy: str, sender: str, undo: bool, url: str) -> None:
    """Have a served POLICY learn from a SENDER, whatever the others report."""
    _command(url, policy, "/trust", {"sender": sender, "trusted": not undo}, "trusted")


@click.command()
@click.argument("policy")
@url_option
def accept_rewards(policy: str, url: str) -> None:
    """Tell a served POLICY that its game's rewards have changed on purpose."""
    _command(url, policy, "/accept-rewards", {}, "accepted")


def _command(url: str, policy: str, route: str, request: dict[str, Any], kind: str) -> None:
    """Waits for the learner, and shows its latest event of that kind, or its refusal."""
    from ..remote import Remote

    remote = Remote(url, policy)
    about = remote.settled(remote.call("POST", route, request))
    outcome = [event for event in about["events"] if event["kind"] in (kind, "refused")][-1]
    if outcome["kind"] == "refused":
        raise Invalid(outcome["detail"])
    click.echo(f"{policy}: {outcome['detail']}.")


@click.command()
@click.argument("policy")
@click.argument("out", type=FILE)
@click.option("--version", type=click.IntRange(1), help="A saved version, not the served values.")
@url_option
def export(policy: str, out: Path, version: int | None, url: str) -> None:
    """Download a served POLICY as a file, or its log as .ndjson.

    A table is .json, .csv or .npy. A network is .pt, .safetensors, .pt2 or .onnx. Either
    can be .local, the copy that a game ships for its client.
    """
    from urllib.parse import urlencode

    from ..remote import Remote

    query = urlencode({"format": out.suffix[1:] or out.name, "version": version or ""})
    route = f"/export?{query}"
    if out.suffix.lower() == ".ndjson":
        if version:
            raise Invalid("has no effect on the log, which all versions share", "--version")
        route = "/transitions"
    elif out.suffix.lower() == ".local":
        if version:
            raise Invalid("a local copy is of what is served: roll back first", "--version")
        route = "/local"
    write_keeping(Remote(url, policy).fetch("GET", route), out)
    click.echo(f"Wrote {out}.")


_EVENTS = 3


@click.command()
@click.argument("policy")
@click.option("--save", is_flag=True, help="First save the served values as a new version.")
@url_option
def versions(policy: str, save: bool, url: str) -> None:
    """List a served POLICY's versions and latest events. Each return is that version's own."""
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
    if about["serving"]["trial"] or about["serving"]["rewards_changed"]:
        click.echo(f"Waiting for {about['serving']['waiting_for']}.")
    for event in about["events"][-_EVENTS:]:
        click.echo(f"{_when(event)}  {_cell(event['detail'])}")
    _echo_hints(about)


@click.command()
@click.argument("policy")
@click.option("--since", type=click.IntRange(0), help="Read the log after this revision.")
@click.option("--search", default="", help="Only senders whose name contains this.")
@url_option
def senders(policy: str, since: int | None, search: str, url: str) -> None:
    """List who sent a served POLICY its latest 100,000 transitions, the unusual first."""
    from urllib.parse import urlencode

    from ..remote import Remote

    remote = Remote(url, policy)
    query = urlencode({"since": "" if since is None else since, "search": search})
    reply = remote.call("GET", f"/senders?{query}")
    rows = [
        [
            _marked(one),
            *(one[name] for name in ("transitions", "episodes", "mean_return")),
            " to ".join(map(figure, one["rewards"])),
            _when(one),
        ]
        for one in reply["senders"]
    ]
    _echo_table(["Sender", "Transitions", "Episodes", "Return", "Rewards", "Last heard"], rows)
    if more := reply["hidden"]:
        click.echo(f"And {more:,} more: see --search.")
    _echo_hints(remote.call("GET"))


def _marked(sender: dict[str, Any]) -> str:
    count = sender["undone_transitions"]
    undone = " (undone)" if sender["undone"] else f" ({count:,} undone)" if count else ""
    count = sender["set_aside_transitions"]
    aside = " (set aside)" if sender["set_aside"] else f" ({count:,} set aside)" if count else ""
    flags = "".join(f" ({flag})" for flag in ("trusted", "blocked") if sender[flag])
    unusual = f" ({sender['unusual']})" * bool(sender["unusual"] and not aside)
    return f"{sender['sender'] or '(none)'}{aside}{undone}{flags}{unusual}"


def _when(about: dict[str, Any]) -> str:
    return f"{datetime.fromtimestamp(about['time']):%Y-%m-%d %H:%M:%S}"


def _cell(value: Any) -> str:
    if isinstance(value, str):  # a player chooses their own name, and must not steer the terminal
        return value if value.isprintable() else ascii(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else figure(value)


def _echo_table(headings: Sequence[str], rows: list[list[Any]]) -> None:
    lines = [headings, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _echo_hints(about: dict[str, Any]) -> None:
    for hint in about["hints"]:
        click.echo(f"Hint: {_cell(hint)}")

"""The commands that move a served policy's versions."""

from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid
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
@click.option("--version", required=True, type=click.IntRange(1), help="The version to start from.")
@click.option("--without", required=True, metavar="SENDER", help="Whose transitions to leave out.")
@click.option(
    "--ignore-rollbacks",
    is_flag=True,
    help="Also learn what a rollback or an upload has left behind.",
)
@url_option
def rebuild(policy: str, url: str, **request: Any) -> None:
    """Learn a served POLICY again from one of its versions, without one sender."""
    from ..remote import Remote

    remote = Remote(url, policy)
    about = remote.settled(remote.call("POST", "/rebuild", request))
    outcome = [event for event in about["events"] if event["kind"] in ("rebuilt", "refused")][-1]
    if outcome["kind"] == "refused":
        raise Invalid(outcome["detail"])
    click.echo(f"{policy}: {outcome['detail']}.")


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
@click.argument("out", type=FILE)
@click.option("--version", type=click.IntRange(1), help="A saved version, not the served values.")
@url_option
def export(policy: str, out: Path, version: int | None, url: str) -> None:
    """Download a served POLICY as .json, .csv, .npy, .pt or .onnx; or its log, as .ndjson."""
    from urllib.parse import urlencode

    from ..remote import Remote

    query = urlencode({"format": out.suffix[1:] or out.name, "version": version or ""})
    route = f"/export?{query}"
    if out.suffix.lower() == ".ndjson":
        if version:
            raise Invalid("has no effect on the log, which all versions share", "--version")
        route = "/transitions"
    write_keeping(Remote(url, policy).fetch("GET", route), out)
    click.echo(f"Wrote {out}.")

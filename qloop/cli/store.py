"""The commands that work on a store itself: `qloop store` and `qloop keys`."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from .serve import store_option


@click.group()
def store() -> None:
    """Look after a store."""


@store.command()
@click.argument("source")
@click.argument("target")
def copy(source: str, target: str) -> None:
    """Copy the store at SOURCE, which may be in use, to a new one at TARGET.

    Each is a folder, or postgresql://USER:PASSWORD@HOST/DATABASE.
    """
    from contextlib import closing

    from ..models.errors import Invalid
    from ..service.store.copying import copy_store
    from ..service.store.database import Store
    from ..service.store.errors import Unavailable

    with closing(Store(source, create=False)) as original, closing(Store(target)) as duplicate:
        try:
            policies, rows = copy_store(original, duplicate)
        except Unavailable as error:
            raise Invalid(f"nothing was copied: {error}") from None
    noun = "policy" if policies == 1 else "policies"
    click.echo(f"Copied {policies:,} {noun}, with {rows:,} log rows.")


@click.group()
def keys() -> None:
    """Look after access keys, and block players. Once there is a key, every request needs one."""


@keys.command()
@click.argument("name")
@click.option(
    "--role",
    required=True,
    type=click.Choice(["act", "learn", "admin"]),
    help="act gets actions and values; learn also posts transitions; admin may do anything.",
)
@click.option(
    "--policy", "policies", multiple=True, help="Limit the key to this policy; may be repeated."
)
@store_option
def create(name: str, role: str, policies: tuple[str, ...], store: str) -> None:
    """Print a new key. It is not stored, and cannot be shown again."""
    from ..service.api.access import ROLES
    from ..service.keys import create_key
    from ..service.store import catalogue
    from ..service.store.database import Store

    if "://" not in store and not Path(store).exists():
        click.echo(f"Making a new store at {Path(store).absolute()}; see --store.", err=True)
    opened = Store(store)
    click.echo(create_key(opened, name, ROLES.index(role), policies))
    with opened.reading() as connection:
        for policy in policies:
            if catalogue.find(connection, policy) is None:
                click.echo(f"The store has no policy named {policy!r} yet.", err=True)


@keys.command()
@click.argument("player")
@click.option("--role", type=click.Choice(["act", "learn"]), default="learn", show_default=True)
@click.option(
    "--policy", "policies", multiple=True, help="Limit the token to this policy; may be repeated."
)
@click.option("--seconds", default=3600, show_default=True, help="How long it lasts.")
@click.option("--key", help="The name of the admin key that signs it, if there are several.")
@store_option
def token(key: str | None, store: str, policies: tuple[str, ...], **asked: Any) -> None:
    """Print a token for one PLAYER, for a game to use in place of a key."""
    from ..service.api.admin_schemas import TokenSchema, load
    from ..service.keys import mint_token
    from ..service.store.database import Store

    asked = load(TokenSchema(), asked | {"policies": list(policies)})
    supplied = os.environ.get("QLOOP_ADMIN_KEY", "")
    click.echo(mint_token(Store(store, create=False), supplied, key, asked))


@keys.command("list")
@store_option
def list_keys(store: str) -> None:
    """Show each key's name, role, date and policies, and the blocked players."""
    from ..service.api.access import ROLES
    from ..service.store.database import Store
    from ..service.store.keys import blocked_players, listed

    with Store(store, create=False).reading() as connection:
        for key in listed(connection):
            made, scope = datetime.fromtimestamp(key.created, UTC), key.policies or ["all policies"]
            click.echo(f"{key.name:20} {ROLES[key.role]:6} {made:%Y-%m-%d} {', '.join(scope)}")
        for sender in sorted(blocked_players(connection)):
            click.echo(f"{sender:20} blocked")


@keys.command()
@click.argument("name")
@store_option
def revoke(name: str, store: str) -> None:
    """End a key, with its open streams and the tokens that it signed."""
    from ..service.keys import revoke_key
    from ..service.store.database import Store

    revoke_key(Store(store, create=False), name)
    click.echo(f"Revoked {name}.")


@keys.command()
@click.argument("player")
@click.option("--undo", is_flag=True, help="Let them in again.")
@store_option
def block(player: str, undo: bool, store: str) -> None:
    """Refuse every token of a PLAYER, such as player/mallory, old or new."""
    from ..service.keys import block_player, lately_heard
    from ..service.store.database import Store

    opened = Store(store, create=False)
    sender = block_player(opened, player, not undo)
    click.echo(f"The tokens of {sender} are {'no longer blocked' if undo else 'blocked'}.")
    if not (undo or sender in lately_heard(opened)):
        click.echo("Nobody of that name has sent anything lately: see `qloop senders`.", err=True)

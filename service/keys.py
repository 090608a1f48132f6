"""Making and revoking a store's access keys, and blocking players."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..models.errors import Invalid, unknown_name
from ..models.guard.senders import PLAYER
from .api.access import ADMIN, ROLES, SUPPLIED_KEY, Grant, Key, Keyring, digest_of, new_key
from .api.replies import Problem
from .store import catalogue, keys
from .store.database import Store
from .store.history import senders_lately
from .store.signals import KEYS

# Longer than any worker goes without looking at the store.
_FOLLOW_SECONDS = 0.5


def create_key(
    store: Store, name: str, role: int, policies: Sequence[str], first: bool = False
) -> str | None:
    """The key itself, which cannot be had again. With `first`, None if the store has any key."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or name in (PLAYER, SUPPLIED_KEY):
        raise Invalid(
            f"use letters, digits, - and _, other than {PLAYER!r} and {SUPPLIED_KEY!r}", "name"
        )
    secret = new_key()
    with store.writing(alone=True) as connection:
        names = [key.name for key in keys.listed(connection)]
        if first and names:
            return None
        if name in names:
            raise Invalid(f"there already is a key named {name!r}")
        keys.add(connection, keys.StoredKey(name, digest_of(secret), role, tuple(policies) or None))
    if not first:
        _tell_workers(store)
    return secret


def mint_token(store: Store, supplied: str, signer: str | None, asked: dict[str, Any]) -> str:
    """As `TokenSchema` asks, signed by the admin key of that name, or by the only one.

    `supplied` is the secret in QLOOP_ADMIN_KEY, if any.
    """
    with store.reading() as connection:
        stored, blocked = keys.listed(connection), keys.blocked_players(connection)
    known = [Key(one.name, one.digest, one.role, one.policies) for one in stored]
    known += [Key(SUPPLIED_KEY, digest_of(supplied), ADMIN)] * bool(supplied)
    admins = {key.name: key for key in known if key.role == ADMIN}
    if not admins:
        raise Invalid("a token is signed by an admin key: see `qloop keys create`")
    if signer is None and len(admins) > 1:
        raise Invalid(f"say which key is to sign it: {', '.join(admins)}", "--key")
    if (key := admins.get(signer or next(iter(admins)))) is None:
        raise Invalid(unknown_name("admin key", signer or "", admins), "--key")
    issuer = Grant(key.name, key.role, key.policies, key.digest)
    try:
        return Keyring([key], blocked).token(
            issuer,
            asked["player"],
            ROLES.index(asked["role"]),
            asked.get("policies"),
            asked["seconds"],
        )[0]
    except Problem as refusal:
        raise Invalid(str(refusal)) from None


def block_player(store: Store, player: str, wanted: bool) -> str:
    """`player` is the id that their tokens were minted with, or their sender, which it returns."""
    sender = f"{PLAYER}/{player.removeprefix(f'{PLAYER}/')}"
    with store.writing(alone=True) as connection:
        key = player.partition("/")[0]
        if wanted and key in [SUPPLIED_KEY, *(one.name for one in keys.listed(connection))]:
            raise Invalid(
                f"{key} is a key, and only players with tokens can be blocked: see `qloop keys "
                f"revoke`. If you mean a player of that name, write {sender}"
            )
        if not wanted and sender not in keys.blocked_players(connection):
            raise Invalid(f"{sender} is not blocked: see `qloop keys list`")
        keys.set_blocked(connection, sender, wanted)
    _tell_workers(store)
    return sender


def lately_heard(store: Store) -> Iterator[str]:
    """The sender of each message in every policy's latest transitions."""
    with store.reading() as connection:
        records = catalogue.records(connection)
    for record in records:
        yield from senders_lately(store, record.id, record.head)


def revoke_key(store: Store, name: str) -> None:
    if name.startswith(f"{PLAYER}/"):
        raise Invalid(f"{name} is a player, not a key: use `qloop keys block`")
    with store.writing(alone=True) as connection:
        if not keys.remove(connection, name):
            raise Invalid(unknown_name("key", name, [key.name for key in keys.listed(connection)]))
    _tell_workers(store)


def _tell_workers(store: Store) -> None:
    store.signals.send(KEYS)
    time.sleep(_FOLLOW_SECONDS)

"""Access keys, of which only hashes are kept, and the players who are blocked."""

import time

import msgspec
from sqlalchemy import Connection, delete, insert, select

from .schema import blocked, keys

_ALL = select(keys).order_by(keys.c.name)
_BLOCKED = select(blocked.c.sender)


class StoredKey(msgspec.Struct, frozen=True):
    name: str
    digest: str
    role: int
    policies: tuple[str, ...] | None
    created: float = msgspec.field(default_factory=time.time)


def listed(connection: Connection) -> list[StoredKey]:
    return [msgspec.json.decode(row.about, type=StoredKey) for row in connection.execute(_ALL)]


def add(connection: Connection, key: StoredKey) -> None:
    connection.execute(insert(keys).values(name=key.name, about=msgspec.json.encode(key)))


def remove(connection: Connection, name: str) -> bool:
    return bool(connection.execute(delete(keys).where(keys.c.name == name)).rowcount)


def blocked_players(connection: Connection) -> frozenset[str]:
    return frozenset(connection.execute(_BLOCKED).scalars())


def set_blocked(connection: Connection, sender: str, wanted: bool) -> None:
    connection.execute(delete(blocked).where(blocked.c.sender == sender))
    if wanted:
        connection.execute(insert(blocked).values(sender=sender))

"""A policy's saved, unchanging versions."""

import time

import msgspec
from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from ...models.files.packed import unpack
from ...models.policy import Policy
from .schema import versions


class About(msgspec.Struct, frozen=True):
    version: int
    origin: str
    revision: int
    time: float


_ABOUT = select(versions.c.number, versions.c.origin, versions.c.revision, versions.c.time)


def listed(connection: Connection, policy: int) -> list[About]:
    rows = connection.execute(_ABOUT.where(versions.c.policy == policy).order_by(versions.c.number))
    return [About(*row) for row in rows]


def about(connection: Connection, policy: int, number: int) -> About:
    return About(*connection.execute(_ABOUT.where(*_one(policy, number))).one())


def set_origin(connection: Connection, policy: int, number: int, origin: str) -> None:
    connection.execute(update(versions).where(*_one(policy, number)).values(origin=origin))


def _one(policy: int, number: int) -> tuple[ColumnElement[bool], ...]:
    return versions.c.policy == policy, versions.c.number == number


def add(
    connection: Connection,
    policy: int,
    data: bytes,
    origin: str,
    revision: int,
    digest: str | None = None,
) -> int:
    """Saves a packed policy, and returns its version number."""
    newest = select(func.max(versions.c.number)).where(versions.c.policy == policy)
    number: int = (connection.execute(newest).scalar() or 0) + 1
    about = {"origin": origin, "revision": revision, "time": time.time(), "digest": digest}
    connection.execute(insert(versions).values(policy=policy, number=number, data=data, **about))
    return number


def load(connection: Connection, policy: int, number: int) -> Policy:
    wanted = select(versions.c.data).where(*_one(policy, number))
    return unpack(connection.execute(wanted).scalar_one())


def last_file(connection: Connection, policy: int) -> tuple[int, str] | None:
    """The newest version that came from a served file, and that file's digest."""
    loaded = select(versions.c.number, versions.c.digest).where(
        versions.c.policy == policy, versions.c.digest.is_not(None)
    )
    row = connection.execute(loaded.order_by(versions.c.number.desc()).limit(1)).first()
    return row and (row.number, row.digest)


def set_digest(connection: Connection, policy: int, number: int, digest: str) -> None:
    connection.execute(update(versions).where(*_one(policy, number)).values(digest=digest))

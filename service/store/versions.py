"""A policy's saved, unchanging versions."""

import time

from sqlalchemy import Connection, func, insert, select

from ...models.files.packed import unpack
from ...models.policy import Policy
from .schema import versions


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
    wanted = select(versions.c.data).where(versions.c.policy == policy, versions.c.number == number)
    return unpack(connection.execute(wanted).scalar_one())


def has_file(connection: Connection, policy: int, digest: str) -> bool:
    same = select(versions.c.number).where(versions.c.policy == policy, versions.c.digest == digest)
    return connection.execute(same).first() is not None

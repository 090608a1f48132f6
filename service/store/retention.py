"""Forgetting what is old, so that a store stops growing. Each call does a bounded share."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select, tuple_, update

from . import catalogue
from .log import ROW_BYTES, file_ids
from .schema import id_blocks, log, policies, versions

# Versions that qloop saved by itself. The others were someone's choice, and stay.
PRUNABLE_ORIGINS = ("candidate", "learned", "periodic", "promoted")
NEWEST_VERSIONS = 20
DAILY_VERSIONS = 14
_ROWS = 2000
_BYTES = 2**24
_DAY = 86_400


@dataclass(frozen=True)
class Retention:
    log_days: float
    log_bytes: float  # for all policies together
    id_hours: float


def prune_ids(connection: Connection, retention: Retention) -> bool:
    """Returns whether there is more to do."""
    key = (id_blocks.c.policy, id_blocks.c.stem)
    # An id's time is rounded down, so one more second keeps the promise.
    old = id_blocks.c.time < int(time.time() - retention.id_hours * 3600) - 1
    some = select(*key).where(old).limit(_ROWS)
    return connection.execute(delete(id_blocks).where(tuple_(*key).in_(some))).rowcount == _ROWS


def log_excess(connection: Connection, retention: Retention) -> dict[int, int]:
    """How many bytes each policy must give up: the largest logs are cut to a common size."""
    sizes = connection.execute(select(policies.c.id, policies.c.log_bytes).order_by("log_bytes"))
    rows, left, excess = sizes.all(), retention.log_bytes, {}
    for place, (policy, size) in enumerate(rows):
        kept = min(size, left / (len(rows) - place))
        excess[policy], left = int(size - kept), left - kept
    return excess


def prune_log(connection: Connection, policy: int, excess: int, retention: Retention) -> int | None:
    """Drops the oldest rows. Returns the bytes freed if there is more to do."""
    file_ids(connection, policy)
    record = catalogue.get(connection, policy)
    snapshot_at = record.progress.snapshot_at or record.revision
    needed = max(record.description.learning.replay_size, record.revision - snapshot_at)
    oldest = (
        select(log.c.position, log.c.time, func.length(log.c.data))
        .where(log.c.policy == policy, log.c.position <= record.revision - needed)
        .order_by(log.c.position)
    )
    freed = rows = through = 0
    for position, logged, size in connection.execute(oldest.limit(_ROWS)).all():
        expired = logged < time.time() - retention.log_days * _DAY
        if freed >= _BYTES or not (expired or freed < excess):
            break
        freed, rows, through = freed + size + ROW_BYTES, rows + 1, position
    if rows:
        connection.execute(delete(log).where(log.c.policy == policy, log.c.position <= through))
        smaller = {"pruned": through, "log_bytes": policies.c.log_bytes - freed}
        connection.execute(update(policies).where(policies.c.id == policy).values(smaller))
    return freed if rows == _ROWS or freed >= _BYTES else None


def prune_versions(connection: Connection, policy: int) -> None:
    """Keeps the newest, and the last of each recent day on which there was one."""
    prunable = connection.execute(
        select(versions.c.number, versions.c.time, versions.c.origin)
        .where(versions.c.policy == policy, versions.c.origin.in_(PRUNABLE_ORIGINS))
        .order_by(versions.c.number)
    ).all()
    # Candidates that lost their trials are many, and must not crowd out what was really served.
    saved = [row for row in prunable if row.origin != "candidate"]
    lost = [row for row in prunable if row.origin == "candidate"]
    daily = list({row.time // _DAY: row.number for row in saved}.values())[-DAILY_VERSIONS:]
    in_use = catalogue.versions_in_use(connection, policy)
    unwanted = {row.number for row in saved[:-NEWEST_VERSIONS] + lost[:-3]} - {*daily, *in_use}
    if unwanted:
        connection.execute(
            delete(versions).where(versions.c.policy == policy, versions.c.number.in_(unwanted))
        )

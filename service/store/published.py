"""The values being served: the learner commits them with their log position, and workers follow."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from ...models.files.packed import unpack
from ...models.policy import Description, Policy, with_description
from ...models.tables.table import Rows
from .catalogue import Record
from .progress import Progress
from .schema import changes, learner_states, policies, snapshots

# Rows, or rows and their ranks.
_decode_change = msgspec.msgpack.Decoder(Rows | tuple[Rows, dict[str, bytes]]).decode
_CHANGES = (
    select(changes.c.data)
    .where(changes.c.policy == bindparam("policy"), changes.c.sequence > bindparam("after"))
    .order_by(changes.c.sequence)
)
_SNAPSHOT = select(snapshots).where(snapshots.c.policy == bindparam("policy"))
_SET_SNAPSHOT = update(snapshots).where(snapshots.c.policy == bindparam("of"))
_SET_POLICY = update(policies).where(
    policies.c.id == bindparam("of"),
    policies.c.learner == bindparam("by"),
    policies.c.sequence == bindparam("after"),
)
_ADD_CHANGE = insert(changes)


class Superseded(Exception):
    """The policy has been deleted, or another learner has taken it over."""


@dataclass(frozen=True)
class Values:
    """What a publication carries. With both, workers that are up to date read only `rows`."""

    # The rows of a table that changed, encoded.
    rows: bytes | None = None
    # The whole policy, packed.
    snapshot: bytes | None = None
    learner_state: bytes | None = None


@dataclass(frozen=True)
class Publication:
    sequence: int
    revision: int
    version: int
    description: Description
    progress: Progress
    values: Values


def publish(connection: Connection, policy: int, learner: str, publication: Publication) -> None:
    """Commits values and position together, if `learner` holds the policy and missed nothing."""
    sequence, values = publication.sequence, publication.values
    progress = msgspec.json.encode(publication.progress)
    msgspec.json.decode(progress, type=Progress)  # what cannot be read back must never be written
    moved = connection.execute(
        _SET_POLICY,
        {
            "of": policy,
            "by": learner,
            "after": sequence - 1,
            "sequence": sequence,
            "revision": publication.revision,
            "version": publication.version,
            "description": msgspec.json.encode(publication.description),
            "progress": progress,
        },
    )
    if not moved.rowcount:
        raise Superseded
    if values.snapshot is not None:
        _replace_snapshot(connection, policy, sequence, values.snapshot)
    if values.rows is not None:
        change = {"policy": policy, "sequence": sequence, "data": values.rows}
        connection.execute(_ADD_CHANGE, change)
    if values.learner_state is not None:
        connection.execute(delete(learner_states).where(learner_states.c.policy == policy))
        connection.execute(insert(learner_states), {"policy": policy, "data": values.learner_state})


def check_held(connection: Connection, policy: int, learner: str) -> None:
    holder = select(policies.c.learner).where(policies.c.id == policy).with_for_update()
    if connection.execute(holder).scalar() != learner:
        raise Superseded


def _replace_snapshot(connection: Connection, policy: int, sequence: int, data: bytes) -> None:
    # The changes since the outgoing snapshot stay, so that a worker just behind need not reload.
    outgoing = select(snapshots.c.sequence).where(snapshots.c.policy == policy).scalar_subquery()
    connection.execute(
        delete(changes).where(changes.c.policy == policy, changes.c.sequence <= outgoing)
    )
    connection.execute(_SET_SNAPSHOT, {"of": policy, "sequence": sequence, "data": data})


def load(
    connection: Connection, record: Record, at_snapshot: Callable[[Policy], None] = lambda _: None
) -> Policy:
    """The values as of `record`, which must have been read in this transaction.

    `at_snapshot` sees them before the changes since the last snapshot are made, in place.
    """
    snapshot = connection.execute(_SNAPSHOT, {"policy": record.id}).one()
    policy = with_description(unpack(snapshot.data, with_ranks=True), record.description)
    at_snapshot(policy)
    _apply(policy, _changes(connection, record, snapshot.sequence))
    return policy


def follow(
    connection: Connection, record: Record, policy: Policy, sequence: int
) -> tuple[Policy, list[str] | None]:
    """Brings `policy` from `sequence` up to `record`.

    If only some rows have changed, that is done in place, and their keys are given too.
    """
    missed = _changes(connection, record, sequence)
    if len(missed) != record.sequence - sequence:
        return load(connection, record), None
    keys = _apply(policy, missed)
    return with_description(policy, record.description), keys


def learner_state(connection: Connection, policy: int) -> bytes | None:
    saved = select(learner_states.c.data).where(learner_states.c.policy == policy)
    return connection.execute(saved).scalar()


def _changes(connection: Connection, record: Record, after: int) -> list[bytes]:
    if after == record.sequence:
        return []
    return list(connection.execute(_CHANGES, {"policy": record.id, "after": after}).scalars())


def _apply(policy: Policy, missed: list[bytes]) -> list[str]:
    keys: list[str] = []
    for change in missed:
        decoded = _decode_change(change)
        rows, ranks = decoded if isinstance(decoded, tuple) else (decoded, {})
        policy.rows.update(rows)
        policy.ranks.update(ranks)
        keys += rows
    return keys

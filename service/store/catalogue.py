"""Which policies there are, and where each one stands."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, delete, insert, select

from ...models.errors import Invalid
from ...models.exploration import Uncertainty
from ...models.files.packed import pack
from ...models.growth import fitted
from ...models.policy import Description, Policy, guard_for, spaces_of
from ...models.served_settings import Overrides, of_the_game, with_overrides
from ...models.spaces.builds import Builds
from ...models.spaces.growth import Spaces
from . import log, schema
from .entries import Grow
from .progress import Progress
from .schema import policies, retired, snapshots


class OtherSpaces(Invalid):
    """The store has a policy of that name, with other states or actions."""


class Record(msgspec.Struct, frozen=True):
    """A policy's row: all about it except its values."""

    id: int
    name: str
    head: int
    stored: int
    pruned: int
    sequence: int
    revision: int
    version: int
    description: Description
    progress: Progress

    def epsilon(self) -> float:
        return self.progress.epsilon(self.description.learning)

    def builds(self) -> Builds:
        return Builds(spaces_of(self.description), self.progress.earlier)

    def fitted(self, policy: Policy) -> tuple[Policy, Spaces] | None:
        if type(policy.description) is not type(self.description):
            return None
        earlier = [one.spaces for one in self.progress.earlier]
        return fitted(policy, spaces_of(self.description), earlier)

    def kept(self) -> Overrides:
        """The settings that stay when other values are served."""
        return self.progress.overrides | {"paused": self.description.learning.paused}


_decode_description = msgspec.json.Decoder(Description).decode
_decode_progress = msgspec.json.Decoder(Progress).decode
_BY_ID = select(policies).where(policies.c.id == bindparam("policy"))
_BY_NAME = select(policies).where(policies.c.name == bindparam("name"))
_POSITIONS = select(
    policies.c.id, policies.c.sequence, policies.c.head, policies.c.revision, policies.c.learner
)


def _record(row: Row[Any]) -> Record:
    description, progress = _decode_description(row.description), _decode_progress(row.progress)
    counts = (row.head, row.stored, row.pruned, row.sequence, row.revision, row.version)
    return Record(row.id, row.name, *counts, description, progress)


def get(connection: Connection, policy: int) -> Record:
    row = connection.execute(_BY_ID, {"policy": policy}).first()
    if row is None:
        raise log.Gone
    return _record(row)


def find(connection: Connection, name: str) -> Record | None:
    if "\0" in name:  # PostgreSQL would refuse to look
        return None
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return None if row is None else _record(row)


def records(connection: Connection) -> list[Record]:
    return [_record(row) for row in connection.execute(select(policies).order_by(policies.c.name))]


def positions(connection: Connection) -> list[Row[Any]]:
    """Each policy's id, sequence, head, revision and learner: enough to see what has changed."""
    return list(connection.execute(_POSITIONS))


def versions_in_use(connection: Connection, policy: int) -> set[int]:
    """The versions that are being served, or that the learner is yet to turn to."""
    record = get(connection, policy)
    due = log.commands(connection, policy, record.revision)
    holders = [record, record.progress.trial, *(command for _, command in due)]
    guarded = (getattr(record.progress.guard, name, 0) or 0 for name in ("proven", "best"))
    return {getattr(holder, "version", 0) for holder in holders} | {*guarded}


def create(
    connection: Connection, name: str, policy: Policy, origin: str, digest: str | None = None
) -> Record:
    """Adds the policy as version 1, already published."""
    was = delete(retired).where(retired.c.name == name).returning(retired.c.head)
    head = connection.execute(was).scalar() or 0
    progress = Progress(started_at=head + 1)
    progress.guard = guard_for(policy.description, 1, origin, f"it was {origin}", 0)
    progress.begin_lineage()
    if origin == "blank":
        progress.uncertainty = Uncertainty(1.0, hold=0.0)
        # Its other settings suit only a blank policy, but these are about the game.
        progress.overrides = of_the_game(policy.description.learning)
    added = insert(policies).values(
        name=name,
        head=head,
        stored=0,
        pruned=0,
        log_bytes=0,
        sequence=1,
        revision=head + 1,
        version=1,
        description=msgspec.json.encode(policy.description),
        progress=msgspec.json.encode(progress),
    )
    number = connection.execute(added.returning(policies.c.id)).scalar_one()
    data = pack(policy)
    log.add_version(connection, number, data, origin, trial=False, digest=digest)
    connection.execute(insert(snapshots).values(policy=number, sequence=1, data=data))
    return get(connection, number)


def add_file(
    connection: Connection,
    policy_id: int,
    policy: Policy,
    origin: str,
    trial: bool,
    digest: str | None = None,
) -> tuple[int, int]:
    """As `log.add_version`, for a policy from outside. If it has grown, so does the stored one."""
    log.lock(connection, policy_id)
    record = get(connection, policy_id)
    if (fit := record.fitted(policy)) is None:
        raise OtherSpaces("it has other states or actions")
    policy, spaces = fit
    if not spaces_of(record.description).cover(spaces):
        log.append_command(connection, policy_id, Grow(spaces))
    data = pack(with_overrides(policy, record.kept()))
    return log.add_version(connection, policy_id, data, origin, trial, digest)


def remove(connection: Connection, record: Record) -> None:
    gone = delete(policies).where(policies.c.id == record.id).returning(policies.c.head)
    head = connection.execute(gone).scalar()
    if head is None:
        raise log.Gone
    connection.execute(insert(retired).values(name=record.name, head=head))
    for table in schema.metadata.tables.values():
        if "policy" in table.c:
            connection.execute(delete(table).where(table.c.policy == record.id))

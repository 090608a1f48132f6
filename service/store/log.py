"""A policy's log: appending each message once, and reading in order."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from ...models import limits
from ...models.errors import Invalid
from ...models.transitions import Transition
from . import entries, versions
from .entries import DIGEST_BITS, Command, Entry, Message, Serve, Try
from .message_ids import KnownIds, Place, place_of
from .schema import log, policies

# About what a row takes beside its data.
ROW_BYTES = 64
_BYTES_PER_READ = 2**19

_LOCK = (
    select(policies.c.head, policies.c.revision, policies.c.ids_filed)
    .where(policies.c.id == bindparam("policy"))
    .with_for_update()
)
_ADVANCE = (
    update(policies)
    .where(policies.c.id == bindparam("policy"))
    .values(
        head=bindparam("position"),
        stored=policies.c.stored + bindparam("transitions"),
        log_bytes=policies.c.log_bytes + bindparam("size"),
    )
)
_ADD_ENTRY = insert(log)
_AFTER = (
    select(log.c.position, log.c.transitions, log.c.time, log.c.data)
    .where(
        log.c.policy == bindparam("policy"),
        log.c.position > bindparam("after"),
        log.c.position <= bindparam("until"),
    )
    .order_by(log.c.position)
    .limit(1000)
    .execution_options(yield_per=50)
)


class Positions(NamedTuple):
    head: int
    revision: int
    ids_filed: int


class Gone(Exception):
    """The policy has been deleted."""


class Behind(Exception):
    """The learner has too much of the log still to consume."""


@dataclass(slots=True)
class Submission:
    """The messages of one request, and what `append` made of them."""

    messages: Sequence[Message]
    # Whether one conflict turns all of the messages away.
    whole: bool = True
    # How often the policy had grown when they were checked.
    generation: int = 0
    accepted: int = 0
    duplicates: int = 0
    # Which messages reuse an id for other content.
    conflicts: Sequence[int] = ()

    def transitions(self) -> list[Transition]:
        if len(self.messages) == 1:
            return self.messages[0].transitions
        return [step for message in self.messages for step in message.transitions]


def append(
    connection: Connection,
    policy: int,
    submissions: Sequence[Submission],
    max_lag: int,
    known: KnownIds | None = None,
) -> int:
    """Logs, as one row, the messages that have not been seen. Returns the log's last position.

    Whoever appends often should keep `known` from one time to the next.
    """
    head, revision, filed = lock(connection, policy)
    if head - revision > max_lag:
        raise Behind
    known = known or KnownIds(policy)
    known.catch_up(connection, filed, head)
    places = [list(map(place_of, one.messages)) for one in submissions]
    known.load(connection, chain.from_iterable(places))
    fresh: list[Message] = []
    for submission, its_places in zip(submissions, places, strict=True):
        fresh += _sift(submission, its_places, known)
    if count := sum([submission.accepted for submission in submissions]):
        head = _add(connection, policy, head + count, count, entries.encode(fresh))
    known.logged(connection, head)
    return head


def file_ids(connection: Connection, policy: int) -> None:
    """After this, the log so far is not needed to tell a duplicate."""
    head, _, filed = lock(connection, policy)
    known = KnownIds(policy)
    known.catch_up(connection, filed, head)
    known.file(connection)


def append_command(connection: Connection, policy: int, command: Command) -> int:
    head = lock(connection, policy).head
    return _add(connection, policy, head + 1, 0, entries.encode(command))


def add_version(
    connection: Connection,
    policy: int,
    data: bytes,
    origin: str,
    trial: bool,
    digest: str | None = None,
) -> tuple[int, int]:
    """Saves a packed policy, to be served or put on trial. Returns its version and log position."""
    if len(data) > limits.PACKED_BYTES:
        raise Invalid(f"a policy may take up to {limits.PACKED_BYTES:,} bytes, not {len(data):,}")
    head = lock(connection, policy).head
    version = versions.add(connection, policy, data, origin, head + 1, digest)
    command = Try(version) if trial else Serve(version, f"it was {origin}")
    return version, append_command(connection, policy, command)


def read(connection: Connection, policy: int, after: int, until: int = 2**62) -> list[Entry]:
    """The next entries: at least one if there is any, and about half a megabyte at most."""
    found, most_bytes = [], _BYTES_PER_READ
    with connection.execute(_AFTER, {"policy": policy, "after": after, "until": until}) as rows:
        for row in rows:
            found.append(Entry(row.position, row.time, entries.decode(row.data)))
            most_bytes -= len(row.data)
            if most_bytes <= 0:
                break
    return found


def commands(connection: Connection, policy: int, after: int) -> list[tuple[int, Command]]:
    """With their positions."""
    later = (log.c.policy == policy, log.c.position > after, log.c.transitions == 0)
    rows = connection.execute(
        select(log.c.position, log.c.data).where(*later).order_by(log.c.position)
    )
    decoded = [(row.position, entries.decode(row.data)) for row in rows]
    return [(position, content) for position, content in decoded if not isinstance(content, list)]


def lock(connection: Connection, policy: int) -> Positions:
    """Holds the policy's row for this transaction."""
    row = connection.execute(_LOCK, {"policy": policy}).first()
    if row is None:
        raise Gone
    return Positions(*row)


def _add(connection: Connection, policy: int, position: int, transitions: int, data: bytes) -> int:
    place = {"policy": policy, "position": position, "transitions": transitions}
    connection.execute(_ADD_ENTRY, {**place, "time": time.time(), "data": data})
    connection.execute(_ADVANCE, {**place, "size": len(data) + ROW_BYTES})
    return position


def _sift(submission: Submission, places: list[Place | None], known: KnownIds) -> list[Message]:
    """The submission's new messages, whose ids join `known`."""
    fresh, conflicts, accepted, duplicates = [], [], 0, 0
    generation = submission.generation % 128 << DIGEST_BITS
    for index, message in enumerate(submission.messages):
        place = places[index]
        own = message.digest = generation | message.digest
        if place is None or (digest := known.add(place, own)) is None:
            fresh.append(message)
            accepted += len(message.transitions)
        # Growth changes what the same message is checked as.
        elif digest == own or (digest ^ own) >> DIGEST_BITS:
            duplicates += len(message.transitions)
        else:
            conflicts.append(index)
    submission.conflicts = conflicts
    if conflicts and submission.whole:
        known.take_back(map(place_of, fresh))
        return []
    submission.accepted, submission.duplicates = accepted, duplicates
    return fresh

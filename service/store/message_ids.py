"""The ids that a policy's messages have had, each with a digest of what it was used for.

The log has them first. Writing a row for each in every commit would cost more than the commit, so
they are filed only now and then, and those that differ only in their last two digits share a row.
Until then, whoever appends keeps up with the log in memory.
"""

import time
from array import array
from collections.abc import Iterable
from itertools import chain

from sqlalchemy import Connection, bindparam, select, update

from .entries import Message, decode_ids
from .schema import id_blocks, log, policies

# They are filed once the log is so far ahead, or so many blocks are in memory.
_MOST_UNFILED = 5000
_STEMS_PER_QUERY = 1000
_SLOTS = {f"{slot:02}": slot for slot in range(100)}
_NO_COUNTER = 100

_READ = select(id_blocks.c.stem, id_blocks.c.slots, id_blocks.c.digests).where(
    id_blocks.c.policy == bindparam("policy"),
    id_blocks.c.stem.in_(bindparam("stems", expanding=True)),
)
# One statement for many rows. With one each, the thread would wait for the interpreter each time.
_WRITE = (
    "INSERT INTO id_blocks (policy, stem, slots, digests, time) VALUES {} "
    "ON CONFLICT (policy, stem) DO UPDATE "
    "SET slots = excluded.slots, digests = excluded.digests, time = excluded.time"
)
_LOGGED = select(log.c.data).where(
    log.c.policy == bindparam("policy"), log.c.position > bindparam("after"), log.c.transitions > 0
)
_FILED = update(policies).where(policies.c.id == bindparam("policy"))

# The sender and the start of an id; and its last two digits.
Place = tuple[str, int]


def place_of(message: Message) -> Place | None:
    if (given := message.id) is None:
        return None
    slot = _SLOTS.get(given[-2:], _NO_COUNTER)
    return f"{message.sender}\0{given if slot == _NO_COUNTER else given[:-2]}", slot


class KnownIds:
    """Each call needs the policy's lock. After a transaction that failed, it must be dropped."""

    def __init__(self, policy: int) -> None:
        self._policy = policy
        self._start_from(-1)

    def _start_from(self, filed: int) -> None:
        # The log positions up to which ids are in the table, and are known here.
        self._filed = self._head = filed
        self._blocks: dict[str, tuple[bytearray, array[int]]] = {}
        self._changed: set[str] = set()

    @property
    def size(self) -> int:
        """In blocks, and one for itself."""
        return 1 + len(self._blocks)

    def catch_up(self, connection: Connection, filed: int, head: int) -> None:
        """With what others have appended."""
        if filed != self._filed or head < self._head:  # as after a database's failover
            self._start_from(filed)
        if self._head < head:
            rows = connection.execute(_LOGGED, {"policy": self._policy, "after": self._head})
            logged = [one for data in rows.scalars() for one in decode_ids(data) if one.id]
            self.load(connection, places := list(map(place_of, logged)))
            for place, message in zip(filter(None, places), logged, strict=True):
                self.add(place, message.digest)
            self._head = head

    def load(self, connection: Connection, places: Iterable[Place | None]) -> None:
        """Call before adding them."""
        blocks = self._blocks
        stems = {place[0] for place in places if place and place[0] not in blocks}
        blocks.update((stem, (bytearray(), array("q"))) for stem in stems)
        wanted = [stem.encode() for stem in stems]
        for start in range(0, len(wanted), _STEMS_PER_QUERY):
            some = {"policy": self._policy, "stems": wanted[start : start + _STEMS_PER_QUERY]}
            for stem, slots, digests in connection.execute(_READ, some).all():
                blocks[stem.decode()] = bytearray(slots), array("q", digests)

    def add(self, place: Place, digest: int) -> int | None:
        """Unless the id is known, in which case this gives the digest that it has."""
        stem, slot = place
        slots, digests = self._blocks[stem]
        if slot in slots:
            return digests[slots.index(slot)]
        slots.append(slot)
        digests.append(digest)
        self._changed.add(stem)
        return None

    def take_back(self, latest: Iterable[Place | None]) -> None:
        for stem, _ in filter(None, latest):
            for column in self._blocks[stem]:
                column.pop()

    def logged(self, connection: Connection, head: int) -> None:
        """All that was added is now in the log, which ends there."""
        self._head = head
        if max(head - self._filed, len(self._blocks)) > _MOST_UNFILED:
            self.file(connection)

    def file(self, connection: Connection) -> None:
        """The blocks that are in use stay in memory."""
        policy, now = self._policy, int(time.time())
        changed = {stem: block for stem in self._changed if (block := self._blocks[stem])[0]}
        rows = [
            (policy, stem.encode(), bytes(slots), digests.tobytes(), now)
            for stem, (slots, digests) in changed.items()
        ]
        marks = "(?,?,?,?,?)" if connection.dialect.paramstyle == "qmark" else "(%s,%s,%s,%s,%s)"
        for start in range(0, len(rows), _STEMS_PER_QUERY):
            some = rows[start : start + _STEMS_PER_QUERY]
            statement = _WRITE.format(",".join([marks] * len(some)))
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))
        if self._filed < self._head:
            connection.execute(_FILED, {"policy": policy, "ids_filed": self._head})
        self._start_from(self._head)
        self._blocks = changed if len(changed) < _MOST_UNFILED / 2 else {}

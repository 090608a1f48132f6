"""The ids that a policy's messages have had, each with a digest of what it was used for.

Most ids end in a counter. Those that differ only in their last two digits share a row.
"""

import time
from array import array
from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select, text

from .entries import Message
from .schema import id_blocks

_KEYS_PER_QUERY = 5000
_SLOTS = {f"{slot:02}": slot for slot in range(100)}
_NO_COUNTER = 100

_READ = select(id_blocks.c.stem, id_blocks.c.slots, id_blocks.c.digests).where(
    id_blocks.c.policy == bindparam("policy"),
    id_blocks.c.stem.in_(bindparam("stems", expanding=True)),
)
_WRITE = text(
    "INSERT INTO id_blocks (policy, stem, slots, digests, time) "
    "VALUES (:policy, :stem, :slots, :digests, :time) ON CONFLICT (policy, stem) DO UPDATE "
    "SET slots = excluded.slots, digests = excluded.digests, time = excluded.time"
)

# The sender and the start of an id; and its last two digits.
Place = tuple[str, int]


def place_of(message: Message) -> Place | None:
    if (given := message.id) is None:
        return None
    slot = _SLOTS.get(given[-2:], _NO_COUNTER)
    return f"{message.sender}\0{given if slot == _NO_COUNTER else given[:-2]}", slot


class KnownIds:
    """Those around some places, for one transaction that holds the policy's lock."""

    def __init__(self, connection: Connection, policy: int, places: Iterable[Place | None]) -> None:
        self._connection, self._policy = connection, policy
        stems = {place[0] for place in places if place}
        self._blocks = {stem: (bytearray(), array("q")) for stem in stems}
        self._changed: set[str] = set()
        wanted = [stem.encode() for stem in stems]
        for start in range(0, len(wanted), _KEYS_PER_QUERY):
            some = {"policy": policy, "stems": wanted[start : start + _KEYS_PER_QUERY]}
            for stem, slots, digests in connection.execute(_READ, some).all():
                self._blocks[stem.decode()] = bytearray(slots), array("q", digests)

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

    def save(self) -> None:
        about = {"policy": self._policy, "time": int(time.time())}
        blocks = ((stem, *self._blocks[stem]) for stem in self._changed)
        rows = [
            {"stem": stem.encode(), "slots": bytes(slots), "digests": digests.tobytes(), **about}
            for stem, slots, digests in blocks
            if slots
        ]
        if rows:
            self._connection.execute(_WRITE, rows)

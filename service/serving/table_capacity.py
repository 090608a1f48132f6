"""Keeping a table within its limits, by refusing new states before they are acknowledged."""

from collections.abc import Collection, Iterable
from itertools import islice

from ...models import limits
from ...models.errors import Invalid
from ...models.tables.table import Table
from ...models.transitions import Transition
from ..settings import Settings


class TableCapacity:
    """One worker's count. Workers that admit at the same moment can pass a limit by the lag."""

    def __init__(self, table: Table, settings: Settings) -> None:
        self._table = table
        self._most = min(settings.max_states, limits.TABLE_VALUES // len(table.initial))
        # What a row takes when packed, beside its key.
        self._row_bytes = 9 * len(table.initial) + 6
        # How many rows have been measured, and their size.
        self._measured = self._bytes = 0
        self._lag = 2 * settings.max_lag
        # States that were let in, but that the learner has not published yet, and their size.
        self._admitted: set[str] = set()
        self._admitted_bytes = 0
        self._rows_when_tidied = 0
        self.measure()

    def measure(self) -> None:
        """For the thread that adds the table's rows."""
        rows = self._table.rows
        if new := len(rows) - self._measured:
            self._bytes += self._size(list(islice(reversed(rows), new)))
            self._measured = len(rows)

    def may_fill(self, count: int, longest: int) -> bool:
        """Whether that many transitions, with states of up to that length, need to be admitted."""
        count += self._lag
        return not self._fits(count, count * (longest + self._row_bytes))

    def new_states(self, transitions: list[Transition]) -> set[str]:
        rows = self._table.rows
        return {key for key in self._keys(transitions) if key not in rows}

    def admit_if_nearly_full(self, transitions: list[Transition]) -> None:
        longest = max([len(step.state) for step in transitions], default=0)
        if transitions and self.may_fill(len(transitions), longest):
            self.admit(transitions)

    def admit(self, transitions: list[Transition]) -> None:
        """All of the transitions, or none."""
        rows, new = self._table.rows, self.new_states(transitions) - self._admitted
        size = self._size(new)
        crowded = len(self._admitted) > self._lag or not self._fits(len(new), size)
        if crowded and len(rows) != self._rows_when_tidied:
            self._forget([key for key in self._admitted.copy() if key in rows])
            self._rows_when_tidied = len(rows)
        if new and not self._fits(len(new), size):
            raise Invalid(
                f"this state is new, and the table is full, at {self._most:,} states or "
                f"{limits.PACKED_BYTES:,} bytes: use coarser states, or a network",
                "state",
            )
        self._admitted |= new
        self._admitted_bytes += size

    def release(self, transitions: list[Transition]) -> None:
        """For those that were admitted, and then not stored."""
        if self._admitted:
            self._forget(self._admitted.intersection(self._keys(transitions)))

    def _fits(self, count: int, size: int) -> bool:
        return (
            len(self._table.rows) + len(self._admitted) + count <= self._most
            and self._bytes + self._admitted_bytes + size <= limits.PACKED_BYTES
        )

    def _forget(self, keys: Collection[str]) -> None:
        self._admitted.difference_update(keys)
        self._admitted_bytes -= self._size(keys)

    def _size(self, keys: Collection[str]) -> int:
        return len("".join(keys).encode()) + len(keys) * self._row_bytes

    def _keys(self, transitions: list[Transition]) -> Iterable[str]:
        return self._table.keys([step.state for step in transitions])

"""Keeping a table within its limit, by refusing new states before they are acknowledged."""

from collections.abc import Iterable
from itertools import islice

from ...models import limits
from ...models.errors import Invalid
from ...models.table import Table
from ...models.transitions import Transition
from ..settings import Settings


class Room:
    """One worker's count. Workers that admit at the same moment can pass the limit by the lag."""

    def __init__(self, table: Table, settings: Settings) -> None:
        self._table = table
        self._most = self._limit = min(
            settings.max_states, limits.TABLE_VALUES // len(table.initial)
        )
        # How many rows have been measured, and the length of their keys.
        self._measured = self._key_bytes = 0
        self._lag = 2 * settings.max_lag
        # States that were let in, but that the learner has not published yet.
        self._admitted: set[str] = set()
        self._rows_when_tidied = 0
        self.measure()

    def measure(self) -> None:
        """Lowers the limit where states are long. For the thread that adds the table's rows."""
        rows = self._table.rows
        if new := len(rows) - self._measured:
            self._key_bytes += len("".join(islice(reversed(rows), new)).encode())
            self._measured = len(rows)
            row_bytes = self._key_bytes // len(rows) + 9 * len(self._table.initial) + 6
            self._limit = min(self._most, limits.PACKED_BYTES // row_bytes)

    def may_fill(self, count: int) -> bool:
        """Whether that many transitions need to be admitted."""
        return len(self._table.rows) + count + self._lag > self._limit

    def admit(self, transitions: list[Transition]) -> None:
        """All of the transitions, or none."""
        rows = self._table.rows
        new = {key for key in self._keys(transitions) if key not in rows} - self._admitted
        if (
            len(rows) != self._rows_when_tidied
            and len(rows) + len(self._admitted) + len(new) > self._limit
        ):
            self._admitted = {key for key in self._admitted.copy() if key not in rows}
            self._rows_when_tidied = len(rows)
        if new and len(rows) + len(self._admitted) + len(new) > self._limit:
            raise Invalid(
                f"this state is new, and the table is full at {self._limit:,} states: "
                "use coarser states, or a network",
                "state",
            )
        self._admitted |= new

    def release(self, transitions: list[Transition]) -> None:
        """For those that were admitted, and then not stored."""
        self._admitted.difference_update(self._keys(transitions) if self._admitted else ())

    def _keys(self, transitions: list[Transition]) -> Iterable[str]:
        return self._table.keys([step.state for step in transitions])

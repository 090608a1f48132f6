"""A Q-table: one row of values for each state."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..spaces import State, StateSpace, row_key

Rows = dict[str, list[float]]


@contextmanager
def collector_paused() -> Iterator[None]:
    """For making a table's rows. The collector would walk them again and again, then and later."""
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > 100_000:
            gc.freeze()
        gc.enable()


class Table:
    """One row of Q-values for each state that has been learned from."""

    def __init__(
        self, rows: Rows, states: StateSpace, initial: list[float], filler: float | None = None
    ) -> None:
        self.rows = rows
        # The order in which to explore each state's actions, highest first, as far as it is known.
        self.ranks: dict[str, bytes] = {}
        self.initial, self.filler = initial, filler
        self.key = row_key(states)

    def same_as(self, other: object) -> bool:
        return isinstance(other, Table) and self.rows == other.rows

    def keys(self, states: Sequence[State]) -> Sequence[str]:
        return states if self.key is None else list(map(self.key, states))

    def q_values(self, states: Sequence[State]) -> list[list[float]]:
        """The table's own rows: read them, do not change them."""
        return [self.rows.get(key, self.initial) for key in self.keys(states)]

    def row(self, state: State) -> tuple[list[float], bool]:
        """One state's values, and whether they were learned."""
        row = self.rows.get(state if self.key is None else self.key(state))
        return row or self.initial, row is not None

    def ranked(self, state: State) -> list[float]:
        """One state's ranks, if it has any."""
        return list(self.ranks.get(state if self.key is None else self.key(state), ()))

    def preferences(self, states: Sequence[State]) -> list[list[float]]:
        """What exploring goes by: a state's ranks or, if it has none, its values."""
        return [
            list(self.ranks.get(key) or self.rows.get(key, self.initial))
            for key in self.keys(states)
        ]

    def known(self, states: Sequence[State]) -> list[bool]:
        return [key in self.rows for key in self.keys(states)]

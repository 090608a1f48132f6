"""A Q-table, and the textbook rule that updates it."""

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress

from ..hyperparameters import TableLearning
from ..spaces import State, StateSpace, row_key
from ..transitions import Transition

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

    def known(self, states: Sequence[State]) -> list[bool]:
        return [key in self.rows for key in self.keys(states)]


class TableLearner:
    """Updates a table in place, one transition at a time, in order."""

    def __init__(self, table: Table, learning: TableLearning) -> None:
        self.table = table
        self.learning = learning
        # An update that would take a value further from zero than this is left out, and counted.
        self.bound, self.left_out = math.inf, 0
        # The rows that were updated since the caller last emptied this.
        self.changed: Rows = {}

    def learn(self, transitions: Sequence[Transition]) -> float:
        """Applies Q(s, a) += α (r + γ V(s′) − Q(s, a)). Returns the mean size of the errors."""
        rows, initial, key = self.table.rows, self.table.initial, self.table.key
        alpha, gamma = self.learning.alpha, self.learning.gamma
        on_policy, changed = self.learning.algo == "sarsa", self.changed
        filler = math.nan if self.table.filler is None else self.table.filler
        errors, high, low = 0.0, self.bound, -self.bound
        for step in transitions:
            target = step.reward
            if not step.terminated:
                ahead = rows.get(step.next_state if key is None else key(step.next_state), initial)
                if on_policy and step.next_action is not None:
                    value = ahead[step.next_action]
                elif step.next_mask is None:
                    value = max(ahead)
                else:
                    value = max(compress(ahead, step.next_mask))
                target += gamma * (initial[0] if value == filler else value)
            state = step.state if key is None else key(step.state)
            row = rows.get(state)
            if row is None:
                row = rows[state] = initial.copy()
            old = row[step.action]
            error = target - old
            new = target if old == filler else old + alpha * error
            if (new > high or new < low) and abs(new) > abs(old):
                self.left_out += 1
            else:
                row[step.action] = new
            changed[state] = row
            errors += abs(error)
        return errors / (len(transitions) or 1)

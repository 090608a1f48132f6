"""From a table's cells, in whatever layout they were found, to a policy."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import limits
from ...errors import Invalid, shown
from ...hyperparameters import TableLearning
from ...live import live_settings
from ...policy import Policy, TableDescription, table_policy
from ...spaces import Actions
from ...states import state_key
from ..checks import check_table_size
from ..delimited import cell_number
from . import Reading, with_gamma

# A state with its values: a list by position, or a mapping by action.
Row = tuple[Any, Any]


def dense_rows(array: Any) -> tuple[Iterator[Row], str]:
    """An array whose last axis is the action."""
    if array.ndim < 2:
        raise Invalid("expected a list of values for each state, and found only one list")
    rows = array.reshape(-1, array.shape[-1]).tolist()
    if array.ndim == 2:
        return enumerate(rows), "a row's number is its state"
    layout = f"a state is {array.ndim - 1} indices, and the last axis is the action"
    return zip(np.ndindex(array.shape[:-1]), rows, strict=True), layout


def grouped(cells: Iterable[tuple[Any, Any, Any]]) -> list[Row]:
    """Rows, from state, action and value."""
    rows: dict[str, dict[Any, Any]] = {}
    for state, action, value in cells:
        row, name = rows.setdefault(state_key(state), {}), state_key(action)
        if row.setdefault(name, value) != value:
            raise Invalid(f"state {shown(state)} has two values for action {shown(action)}")
    return list(rows.items())


def table_from(
    found: Iterable[Row],
    layout: str,
    reading: Reading,
    names: Sequence[str] | None = None,
    gamma: Any = None,
) -> Policy:
    given = list(found)
    if not given:
        raise Invalid("there are no states in it")
    actions, columns = _actions(given, names)
    check_table_size(len(given) * actions.count)
    rows: dict[str, list[float]] = {}
    for state, values in given:
        row = _row(state, values, actions.count, columns)
        if rows.setdefault(state_key(state), row) != row:
            raise Invalid(f"state {shown(state)} is there twice, with different values")
    rows = {key: row for key, row in rows.items() if max(row) > -math.inf}
    present = [value for row in rows.values() for value in row if value > -math.inf]
    if not present:
        raise Invalid("there are no values in it")
    low, high, missing = min(present), max(present), len(rows) * actions.count - len(present)
    if missing:
        # Far enough down to stay there while the others go on learning.
        floor = low - 10 * max(high - low, abs(low), 1)
        rows = {key: [max(value, floor) for value in row] for key, row in rows.items()}
        layout += f"; {missing:,} missing values count as worse than all others"
    learning, gamma_note = with_gamma(TableLearning(), gamma, reading)
    note = f"{len(rows):,} states and actions {actions.written()}; {layout}; {gamma_note}"
    largest = max(high, -low, 1)
    live, training = live_settings(learning, largest), {"read_as": note, "largest_value": largest}
    return table_policy(TableDescription(actions=actions, learning=live, training=training), rows)


def _actions(rows: list[Row], names: Sequence[str] | None) -> tuple[Actions, dict[Any, int]]:
    """The actions, and the position of each one as the file spells it."""
    spellings = list(
        dict.fromkeys(name for _, values in rows if isinstance(values, dict) for name in values)
    )
    if not spellings:
        count = next((len(values) for _, values in rows if isinstance(values, list)), 0)
        return Actions.of(list(names) if names and len(names) == count else count), {}
    indices = [state_key(name.strip()) for name in spellings]
    if all(index.isascii() and index.isdigit() and len(index) < 9 for index in indices):
        count = max(map(int, indices)) + 1
        known = list(names) if names and len(names) >= count else count
        return Actions.of(known), dict(zip(spellings, map(int, indices), strict=True))
    # Names that differ only in case are one action, unless some state has both.
    apart = any(
        isinstance(v, dict) and len({n.strip().casefold() for n in v}) < len(v) for _, v in rows
    )

    def fold(name: str) -> str:
        return name.strip() if apart else name.strip().casefold()

    first: dict[str, str] = {}
    for name in [*(names or ()), *spellings]:
        first.setdefault(fold(name), name.strip())
    places = {folded: place for place, folded in enumerate(first)}
    return Actions.of(list(first.values())), {name: places[fold(name)] for name in spellings}


def _row(state: Any, values: Any, count: int, columns: dict[Any, int]) -> list[float]:
    if isinstance(values, dict):
        row = [-math.inf] * count
        for name, value in values.items():
            row[columns[name]] = _value(state, value)
        return row
    if not isinstance(values, list):
        raise Invalid(f"state {shown(state)} needs a value for each action, got {shown(values)}")
    if len(values) != count:
        raise Invalid(f"state {shown(state)} has {len(values)} values, and the first has {count}")
    return [_value(state, value) for value in values]


def _value(state: Any, value: Any) -> float:
    """Null and −∞, which programs write for an illegal action, mean that the value is missing."""
    if (
        value is None
        or value == -math.inf
        or (type(value) is str and value.lower() in ("", "-inf"))
    ):
        return -math.inf
    number: Any = cell_number(value.strip(), False) if type(value) is str else value
    if type(number) not in (int, float) or not abs(number) <= limits.FLOAT32_MAX:
        raise Invalid(f"state {shown(state)} has {shown(value)}, which is not a finite number")
    return float(number)

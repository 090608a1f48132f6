"""From a table's cells, in whatever layout they were found, to a policy."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ... import limits
from ...errors import Invalid, shown
from ...hyperparameters import BLANK_TABLE
from ...policy import Policy, TableDescription, table_policy
from ...served_settings import live_settings
from ...spaces import Actions
from ...spaces.keys import state_key, state_of
from ...tables.table import Rows
from ..checks import check_table_size
from ..delimited import cell_number
from . import Reading, with_gamma

# A state with its values: a list by position, or a mapping by action.
Row = tuple[Any, Any]


class Found(NamedTuple):
    rows: Iterable[Row]
    # How they were found, for the user.
    layout: str
    names: Sequence[str] | None = None


def grouped(cells: Iterable[tuple[Any, Any, Any]]) -> list[Row]:
    """Rows, from state, action and value."""
    rows: dict[str, dict[Any, Any]] = {}
    for state, action, value in cells:
        row = rows.setdefault(state_key(state), {})
        if row.setdefault("null" if action is None else state_key(action), value) != value:
            raise Invalid(f"state {shown(state)} has two values for action {shown(action)}")
    return list(rows.items())


def table_from(found: Found, reading: Reading, gamma: Any = None) -> Policy:
    given, layout = list(found.rows), found.layout
    if not given:
        raise Invalid("there are no states in it")
    spellings = action_spellings(given)
    if (strays := [name for name in spellings if is_null(name)]) and are_indices(
        numbers := [name for name in spellings if name not in strays]
    ):
        spellings, layout = numbers, f"{layout}, leaving out the action {strays[0]!r}"
    actions, columns = _actions(given, spellings, found.names)
    check_table_size(len(given) * actions.count)
    rows: Rows = {}
    for state, values in given:
        row = _row(state, values, actions.count, columns)
        if rows.setdefault(state_key(state), row) != row:
            raise Invalid(f"state {shown(state)} is there twice, with different values")
    rows = {key: row for key, row in rows.items() if max(row) > -math.inf}
    if not rows:
        raise Invalid("there are no values in it")
    example = _example(rows)
    largest, filler, filled = _fill(rows, reading)
    learning, gamma_note = with_gamma(BLANK_TABLE, gamma, reading)
    note = f"{len(rows):,} states and actions {actions.written()}; {layout}; {example}{filled}"
    description = TableDescription(
        actions=actions,
        learning=live_settings(learning, largest),
        training={"read_as": f"{note}; {gamma_note}", "largest_value": largest},
        filler=filler,
    )
    return table_policy(description, rows)


def action_spellings(rows: Iterable[Row]) -> list[str]:
    """Every action that rows have as a key, in the order met."""
    return list(dict.fromkeys(name for _, row in rows if isinstance(row, dict) for name in row))


def is_null(action: str) -> bool:
    """What a program writes for the action of a state in which it took none."""
    return action.lower() in ("none", "null", "nan")


def are_indices(names: Sequence[str]) -> bool:
    """Whether actions are given by their places. Numbers far apart, such as stakes, are names."""
    keys = [state_key(name.strip()) for name in names]
    if not (keys and all(key.isascii() and key.isdigit() and len(key) < 9 for key in keys)):
        return False
    return max(map(int, keys)) < max(10, 4 * len(keys))


def _example(rows: Rows) -> str:
    """A state whose values differ, since a table's first are often untouched."""
    key = next((key for key, row in rows.items() if len({*row}) > 1), next(iter(rows)))
    values = ["none" if q == -math.inf else f"{q:.4g}" for q in rows[key][:8]]
    more = ", …" * (len(rows[key]) > 8)
    return f"state {shown(state_of(key))} has [{', '.join(values)}{more}]"


def _fill(rows: Rows, reading: Reading) -> tuple[float, float | None, str]:
    """Fills the gaps. Returns the size of the largest value, the filler if any, and a note."""
    present = [value for row in rows.values() for value in row if value > -math.inf]
    low, high = min(present), max(present)
    largest, gaps = max(high, -low, 1), sum(map(len, rows.values())) - len(present)
    if not gaps:
        return largest, None, ""
    given = reading.take("missing")
    # Far enough down to stay there while the others go on learning.
    value = low - 10 * max(high - low, abs(low), 1) if given is None else given
    for row in rows.values():
        if -math.inf in row:
            row[:] = [value if q == -math.inf else q for q in row]
    if given is not None:
        return max(largest, abs(given)), None, f"; {gaps:,} missing values count as {given:g}"
    how = "count as worse than all others until they are learned (see --missing)"
    return largest, value, f"; {gaps:,} missing values {how}"


def _actions(
    rows: list[Row], spellings: list[str], names: Sequence[str] | None
) -> tuple[Actions, dict[Any, int]]:
    """The actions, and the position of each one as the file spells it."""
    if not spellings:
        count = next((len(values) for _, values in rows if isinstance(values, list)), 0)
        return Actions.of(list(names) if names and len(names) == count else count), {}
    if are_indices(spellings):
        indices = [int(state_key(name.strip())) for name in spellings]
        known = list(names) if names and len(names) > max(indices) else max(indices) + 1
        return Actions.of(known), dict(zip(spellings, indices, strict=True))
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
            if name in columns:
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
        or (type(value) is str and value.strip().lower() in ("", "-inf"))
    ):
        return -math.inf
    number: Any = cell_number(value.strip(), False) if type(value) is str else value
    if type(number) not in (int, float) or not abs(number) <= limits.FLOAT32_MAX:
        raise Invalid(f"state {shown(state)} has {shown(value)}, which is not a finite number")
    return float(number)

"""Which of a table's columns are its state, its action and its values.

The keys are the first columns, as many as it takes to tell the rows apart. The values are the
numbers after them. If a row has only one value, its last key is the action. Of the headings, only
qloop's own count: `state`, `action`, and an action's number.
"""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from ...errors import Invalid
from . import Reading, ambiguous
from .cells import Found, grouped
from .columns import Column, chosen, identifying

Columns = list[Column]

# In this many rows, an action's values are not all whole and all different by chance.
_ENOUGH_ROWS = 8
# What pandas and spreadsheets call the column that numbers the rows.
_INDEX = ("", "index", "unnamed: 0")
_SUMMARIES: dict[str, Any] = {"best": np.max, "sum": np.sum, "mean": np.mean, "argmax": np.argmax}


def table_in(columns: Columns, reading: Reading, is_array: bool = False) -> Found:
    """An array is taken for values alone, unless there is good reason to doubt that."""
    state, action, values = _roles(columns, reading, is_array)
    parts = [one.states(alone=len(state) == 1) for one in state]
    states = zip(*parts, strict=True) if parts[1:] else (*parts, range(len(columns[0].cells)))[0]
    layout = f"a state is {_listed(state)}" if state else "a row's number is its state"
    if left_out := _without(columns, [*state, action, *values]):
        layout += f", leaving out {_listed(left_out)}"
    if action:
        cells = zip(states, action.states(alone=False), values[0].values, strict=True)
        return Found(grouped(cells), f"{layout}, with one action a row in {action.label}")
    names = None if columns[0].name is None else [one.label for one in values]
    if sorted(one.number for one in values if one.number is not None) == [*range(len(values))]:
        values, names = sorted(values, key=lambda one: one.number or 0), None
    rows = map(list, zip(*(one.values for one in values), strict=True))
    headless = ", with no header" * (columns[0].name is None and not is_array)
    return Found(zip(states, rows, strict=True), layout + headless, names)


def _roles(
    columns: Columns, reading: Reading, is_array: bool
) -> tuple[Columns, Column | None, Columns]:
    state, action, values = _said(columns, reading)
    all_values = state == []
    rest = _without(columns, [*(state or ()), action, *(values or ())])
    action = action or next((one for one in rest if one.is_action), None)
    usable = rest if values else rest[:-1]  # one must be left for a value
    if state is None:
        named, leading = _candidates(rest, usable)
        if action:
            state = _state_beside(action, named, leading)
            rest = _without(rest, leading[: leading.index(action)] if action in leading else ())
        else:
            keys = _keys(named, leading, rest, bool(values), is_array)
            rest = _without(rest[rest.index(leading[0]) :] if leading else rest, keys)
            state, action = _split(keys, named, values or rest)
    elif state and action is None and not identifying(state):
        whole = (one for one in usable if not (one.is_fractional or _is_index(one)))
        action = next((one for one in whole if identifying([*state, one])), None)
    rest = [one for one in _without(rest, [*state, action]) if not _is_index(one)]
    if values is None:
        values = _values(rest, state, action, trusted=all_values or is_array)
    if action and len(values) > 1:
        raise ambiguous(
            f"each row is for the action in {action.label}, yet has several values",
            *(f"--value-columns {_option([one])}" for one in values[:3]),
        )
    return state, action, values


def _said(
    columns: Columns, reading: Reading
) -> tuple[Columns | None, Column | None, Columns | None]:
    """The state, the action and the values, as far as the options give them."""
    if len(columns) > 2 and reading.take("layout", "triples"):
        return columns[:-2], columns[-2], columns[-1:]
    state = {"plain": [], "indexed": columns[:1]}.get(reading.take("layout", "plain", "indexed"))
    values = None
    if state is None and (text := reading.take("state_columns")) is not None:
        state = chosen(columns, "--state-columns", text, from_the_end=False)
    if (text := reading.take("value_columns")) is not None:
        values = chosen(columns, "--value-columns", text, from_the_end=True)
        for one in {*values} & {*(state or ())}:
            raise Invalid(f"{one.label} is part of the state", "--value-columns")
    return state, None, values


def _candidates(columns: Columns, usable: Columns) -> tuple[Columns, Columns]:
    """The columns that are called the state, and the first of the others that could be keys."""
    named, others = [one for one in columns if one.is_state], []
    for one in takewhile(lambda one: one.is_state or one.could_be_key, usable):
        others += [one] * (not one.is_state)
    if not (others and _is_index(others[0])):
        return named, others
    index, *others = others
    has_own = identifying(others) and (usable == columns or _reals(columns))
    only_counts = _counts([index]) and (named or has_own)
    return (named if only_counts else [*named, index]), others


def _state_beside(action: Column, named: Columns, leading: Columns) -> Columns:
    if named and identifying([*named, action]):
        return named
    before = [one for one in leading if one.place < action.place]
    if state := named + before or _without(leading, [action]):
        return state
    raise ambiguous("none of its first columns could be the state", "--state-columns NAME,…")


def _keys(
    named: Columns, leading: Columns, columns: Columns, values_said: bool, is_array: bool
) -> Columns:
    count = identifying(named + leading)
    keys = (named + leading)[: count and max(count, len(named))]
    after = [one for one in _without(columns, keys) if not one.has_no_numbers]
    spare = [one for one in _without(leading, keys) if not one.is_real and one.number is None]
    if not (named or values_said or any(one.has_words for one in keys)):
        if not count or (is_array and not (_counts(keys) or _are_sure(keys, after))):
            if not is_array:
                _check_for_states(columns)
            return []
        if not _are_sure(keys, after):
            raise _state_or_values(keys + spare * bool(_reals(after)[1:]), after)
    if spare and not named and (values_said or spare[0].has_words or _reals(after)[1:]):
        raise ambiguous(
            f"{spare[0].label} may or may not be part of the state",
            *(f"--state-columns {_option(state, first=True)}" for state in (keys + spare, keys)),
        )
    return keys


def _are_sure(keys: Columns, after: Columns) -> bool:
    """Whether columns of whole numbers, which tell the rows apart, cannot be actions' values."""
    plenty = len(keys[0].cells) >= _ENOUGH_ROWS
    headed = keys[0].name is not None
    fractions = any(one.is_fractional for one in after)
    return fractions and keys[0].number is None and (plenty or (headed and _counts(keys)))


def _check_for_states(columns: Columns) -> None:
    """Before taking every column for an action: rounded positions, or text, may be the state."""
    rows, cells = len(columns[0].cells), 1
    for count, column in enumerate(columns[:-1], 1):
        if (cells := cells * len(set(column.cells))) > 2 * rows or rows < _ENOUGH_ROWS:
            break
        if count > 1 and cells >= rows and identifying(columns[:count]) == count:
            raise _state_or_values(columns[:count], columns[count:])
    for column in columns:
        if column.has_no_numbers and column.is_full and identifying([column]):
            raise ambiguous(
                f"{column.label} could be the state, or a note",
                f"--state-columns {_option([column])}",
                "--state-columns 0",
            )


def _state_or_values(keys: Columns, after: Columns) -> Invalid:
    state = keys[:-1] if keys[1:] and not after[1:] else keys
    options = [f"--state-columns {_option(state, first=True)}", "--state-columns 0"]
    if keys[0].name is None and len(state) == 1:
        options = [f"--layout {'indexed' if state == keys else 'triples'}", "--layout plain"]
    return ambiguous(f"{_listed(keys)} could be the state, or hold values", *options)


def _split(keys: Columns, named: Columns, after: Columns) -> tuple[Columns, Column | None]:
    """The state and, if the last of the keys is one, the action."""
    numbers = [one for one in after if one.is_empty or not one.has_no_numbers]
    reals = _reals(numbers) or numbers
    one_value = len(reals) == 1
    if len(keys) < 2 or keys[-1] in named or not (named or one_value):
        return keys, None
    *state, last = keys
    # The action may as well come first, and a column of whole numbers may be an action's values.
    states = len(set(zip(*(one.cells for one in state), strict=True)))
    out_of_order = 1 < states < len(set(last.cells)) or (
        len(state) > 1 and not last.has_words and any(one.has_words for one in state)
    )
    if one_value and (state == named or not (out_of_order or numbers[1:])):
        return state, last
    raise ambiguous(
        f"{last.label} could be the action, or part of the state",
        f"--state-columns {_option(state, first=True)} --value-columns {_option(reals[-1:])}",
        f"--state-columns {_option(keys, first=True) if numbers[1:] else 'NAME,…'}",
    )


def _values(columns: Columns, state: Columns, action: Column | None, trusted: bool) -> Columns:
    """The columns of numbers, unless some of them look like something else."""
    values = [one for one in columns if not one.has_no_numbers or one.number is not None]
    if not values:
        raise Invalid("expected rows with a value for each action")
    if action:
        return [one for one in values if not one.may_be_a_count] or values
    # An empty column between two others is an action, whose place the later ones rest on.
    inner = columns[columns.index(values[0]) : columns.index(values[-1])]
    values = [one for one in columns if one in values or (one in inner and one.is_empty)]
    odd, why = _odd_ones(values)
    if odd and not trusted and (usual := _without(values, odd)):
        options = [f"--value-columns {_option(some)}" for some in (usual, values)]
        raise ambiguous(
            f"{_listed(odd)} could be an action's values, or {why}",
            *options,
            *["--state-columns NAME,…"] * (not state),
        )
    return values


def _odd_ones(values: Columns) -> tuple[Columns, str]:
    numbers = [one.number for one in values if one.number is not None]
    if len(numbers) > 1 and sorted(numbers) == [*range(len(numbers))]:
        return [one for one in values if one.number is None], "something beside the numbered ones"
    if _reals(values) and (counts := [one for one in values if one.may_be_a_count]):
        return counts, "a count or an index"
    *others, last = values
    if len(others) > 1 and len(set(last.cells)) > 1:
        array = np.column_stack([one.numbers for one in others])
        if not (array == last.numbers[:, None]).all(axis=0).any():
            for name, summary in _SUMMARIES.items():
                if np.allclose(summary(array, axis=1), last.numbers):
                    return [last], f"the {name} of the others"
    return [], ""


def _counts(columns: Columns) -> bool:
    """Whether they run through most of the combinations of small whole numbers."""
    if not all((one.numbers >= 0).all() for one in columns):
        return False
    combinations = math.prod(one.numbers.max() + (one.numbers.min() < 1) for one in columns)
    return bool(combinations <= len(columns) * len(columns[0].cells))


def _is_index(column: Column) -> bool:
    return column.place == 0 and column.name is not None and column.name.lower() in _INDEX


def _reals(columns: Columns) -> Columns:
    return [one for one in columns if one.is_real]


def _without(columns: Columns, others: Iterable[Column | None]) -> Columns:
    unwanted = set(others)
    return [one for one in columns if one not in unwanted]


def _listed(columns: Columns) -> str:
    return ", ".join(one.label[:40] for one in columns[:12]) + ", …" * (len(columns) > 12)


def _option(columns: Columns, first: bool = False) -> str:
    """As an option's value: how many they are, if they are the first; or else their names."""
    if first and [one.place for one in columns] == [*range(len(columns))]:
        return str(len(columns))
    names = ",".join(one.label for one in columns[:12]) + ",…" * (len(columns) > 12)
    return names if re.fullmatch(r"[\w,.…]+", names) else f'"{names}"'


def array_table(array: Any, reading: Reading) -> Found:
    """Its last axis is the action."""
    if array.ndim < 2:
        raise Invalid("expected a list of values for each state, and found only one list")
    rows = array.reshape(-1, array.shape[-1]).tolist()
    if array.ndim == 2:
        return matrix_table(rows, reading)
    layout = f"a state is {array.ndim - 1} indices, and the last axis is the action"
    return Found(zip(np.ndindex(array.shape[:-1]), rows, strict=True), layout)


def matrix_table(rows: Sequence[Sequence[Any]], reading: Reading) -> Found:
    """A row of values for each state's number, unless the rows begin with their states."""
    plain = any(type(row[0]) is float and row[0] % 1 for row in rows if row)
    uneven = len(set(map(len, rows))) > 1 or len(rows[0]) < 2
    if uneven or (plain and not reading.has("layout", "state_columns", "value_columns")):
        return Found(enumerate(rows), "a row's number is its state")
    columns = [Column(place, None, cells) for place, cells in enumerate(zip(*rows, strict=True))]
    return table_in(columns, reading, is_array=True)

"""Q-tables in the shapes that people's own scripts give them in JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import Invalid, shown, unknown_name
from ...policy import Policy
from ...spaces.keys import state_key, state_of
from ..checks import check_table_size
from . import Reading, ambiguous
from .cells import Found, Row, action_spellings, are_indices, grouped, is_null, table_from
from .columns import Column
from .roles import array_table, matrix_table, table_in

_TABLE = re.compile(r"q|q?(table|values?|vals|matrix|dict)|data|rows|entries|states|weights")
_GAMMA = re.compile(r"gamma|discount(factor|rate)?|γ")
_ACTIONS = re.compile(r"actions?(names|space|list|labels)?|columns")
_VALUE = re.compile(r"q|q?(values?|vals?)|actions")
_USUAL_ACTIONS = {"left", "right", "up", "down", "hit", "stand", "stick", "stay", "north", "south"}
_JOINED = re.compile(r"(.+?)\s*[|:;,_]+\s*([^|:;,_]+)", re.S)


def read(text: str, reading: Reading) -> Policy:
    repeated: list[str] = []

    def last_of_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """As Python and JavaScript read it. Python writes the keys 0 and "0" alike."""
        if len(merged := dict(pairs)) < len(pairs):
            repeated.extend(name for name, value in pairs if merged[name] != value)
        return merged

    try:
        document = json.loads(text, object_pairs_hook=last_of_each)
    except (json.JSONDecodeError, RecursionError) as error:
        raise Invalid(f"not valid JSON: {error}") from None
    about: dict[str, Any] = {}
    prefix = ""
    while isinstance(document, dict) and (field := _table_field(document, reading, not prefix)):
        for group in (*(one for name, one in document.items() if name != field), document):
            about |= (
                {_plain(name): value for name, value in group.items()}
                if isinstance(group, dict)
                else {}
            )
        document, prefix = document[field], f"the table is the field {field!r}; "
    gamma = next((value for name, value in about.items() if _GAMMA.fullmatch(name)), None)
    lists = [
        value
        for name, value in about.items()
        if _ACTIONS.fullmatch(name) and isinstance(value, list)
    ]
    names = next((one for one in lists if all(type(name) is str for name in one)), None)
    index = about.get("index")
    if isinstance(index, list) and isinstance(document, list) and len(index) == len(document):
        found = Found(zip(index, document, strict=True), "its states are in the field 'index'")
    else:
        found = _rows(document, reading)
    layout = prefix + found.layout
    if repeated:
        layout += (
            f"; {len(repeated):,} keys repeat, as {shown(repeated[0])} does, and the last counts"
        )
    return table_from(Found(found.rows, layout, found.names or names), reading, gamma)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_number(value: Any) -> bool:
    return not isinstance(value, (list, dict))


def _table_field(document: dict[str, Any], reading: Reading, outermost: bool) -> str | None:
    """The field that holds the table, if the document is more than the table."""
    if outermost and (wanted := reading.take("field")) is not None:
        if wanted not in document:
            raise Invalid(unknown_name("field", wanted, document), "--field")
        return str(wanted)
    if len(document) > 100:
        return None
    tables = [name for name, value in document.items() if _could_be_table(value)]
    named = [name for name in tables if _TABLE.fullmatch(_plain(name))]
    numbers = [value for value in document.values() if _is_number(value) and value is not None]
    rows = [
        v for v in document.values() if isinstance(v, list) and v and type(v[0]) in (int, float)
    ]
    if not named and not (numbers and tables and len(rows) <= len(numbers)):
        return None
    if len(found := named or tables) > 1:
        raise ambiguous("several fields could be the table", *(f"--field {name}" for name in found))
    return found[0]


def _could_be_table(value: Any) -> bool:
    if isinstance(value, dict) and value:
        return not _is_number(next(iter(value.values()))) or next(iter(value)).startswith(
            ("(", "[")
        )
    return isinstance(value, list) and bool(value) and not _is_number(value[0])


def _rows(table: Any, reading: Reading) -> Found:
    if not isinstance(table, (list, dict)) or not table:
        raise Invalid("there is no Q-table in it")
    if isinstance(table, list):
        return _list_rows(table, reading)
    if all(map(_is_number, table.values())):
        cells = ((*_state_and_action(key), value) for key, value in table.items())
        return Found(grouped(cells), "each key is a state and then an action")
    if _actions_come_first(table, reading):
        columns = {
            name: one.items() if isinstance(one, dict) else enumerate(one)
            for name, one in table.items()
        }
        cells = ((state, name, q) for name, column in columns.items() for state, q in column)
        return Found(_only_actions(grouped(cells), reading), "each key is an action")
    return Found(_only_actions(list(_nested(table, ())), reading), "each key is a state")


def _only_actions(rows: list[Row], reading: Reading) -> list[Row]:
    """Beside its actions, a state may have a count of visits or the like."""
    names = action_spellings(rows)
    if not (names and all(isinstance(row, dict) for _, row in rows)):
        return rows
    if (text := reading.take("value_columns")) is not None:
        wanted = [name.strip() for name in text.split(",")]
        for name in set(wanted) - set(names):
            raise Invalid(unknown_name("column", name, names), "--value-columns")
        return [(state, {name: row.get(name) for name in wanted}) for state, row in rows]
    others = [
        name for name in names if not name.strip().lstrip("-").isdigit() and not is_null(name)
    ]
    if not are_indices([name for name in names if name.isdigit()]) or len(others) > len(names) - 2:
        others = [name for name in others if _is_a_count([row.get(name) for _, row in rows[:999]])]
    usual = [name for name in names if name not in others]
    if others and any(type(row.get(name)) is float for _, row in rows for name in usual):
        raise ambiguous(
            f"{shown(others[0])} could be an action, or something kept beside them",
            *(f"--value-columns {','.join(some[:20])}" for some in (usual, names)),
        )
    return rows


def _is_a_count(cells: list[Any]) -> bool:
    return len(cells) > 1 and all(type(cell) is int and cell >= 0 for cell in cells) and any(cells)


def _nested(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[Row]:
    """Keys within keys, such as a row and then a column, are the parts of one state."""
    for key, value in table.items():
        if isinstance(value, dict) and value and not any(map(_is_number, value.values())):
            yield from _nested(value, (*path, key))
        else:
            yield [*path, key] if path else key, value


def _actions_come_first(table: dict[str, Any], reading: Reading) -> bool:
    """As pandas writes a DataFrame."""
    if any(map(_is_number, table.values())):
        return False
    if layout := reading.take("layout", "states-first", "actions-first"):
        return bool(layout == "actions-first")
    inner = next(iter(table.values()))
    full = len(table) > 1 and all(len(one) == len(inner) for one in table.values())
    many = (
        isinstance(inner, dict)
        and len(inner) > max(12, len(table))
        and all(map(_is_number, inner.values()))
    )
    if full and (
        many or (len(table) <= len(inner) and {name.lower() for name in table} <= _USUAL_ACTIONS)
    ):
        raise ambiguous(
            "its outer keys could be states or actions",
            "--layout states-first",
            "--layout actions-first",
        )
    return False


def _state_and_action(key: str) -> tuple[Any, Any]:
    parts = state_of(state_key(key))
    if isinstance(parts, list) and len(parts) > 1:
        return parts[0] if len(parts) == 2 else parts[:-1], parts[-1]
    bracketed = key.startswith("(") and key.endswith(")")
    if (joined := _JOINED.fullmatch(key[1:-1] if bracketed else key)) is None:
        raise Invalid(
            f"there is no Q-table in it: {shown(key)} has one value, not one for each action"
        )
    return joined[1], joined[2].strip("'\"")


def _list_rows(table: list[Any], reading: Reading) -> Found:
    if all(isinstance(row, dict) for row in table):
        return _records(table, reading)
    if not all(isinstance(row, list) for row in table):
        raise Invalid("expected a list of values for each state")
    if all(len(row) == 2 and not _is_number(row[1]) for row in table) and _are_pairs(
        table, reading
    ):
        return Found(map(tuple, table), "each item is a state and its values")
    if not table[0] or _is_number(table[0][-1]):
        return matrix_table(table, reading)
    try:
        array = np.array(table, float)
    except (ValueError, TypeError):
        raise Invalid("its lists are not all of one length, or hold more than numbers") from None
    return array_table(array, reading)


def _are_pairs(table: list[list[Any]], reading: Reading) -> bool:
    """Or else it is a grid that is two cells wide."""
    if any(
        _is_number(state) or isinstance(values, dict) or len(state) != len(values)
        for state, values in table
    ):
        return True
    whole = [all(type(part) is not float for row in table for part in row[at]) for at in (0, 1)]
    layout = reading.take("layout", "plain", "indexed")
    if whole == [True, False] and not layout:
        raise ambiguous(
            "each item could be a state and its values, or two cells of a grid",
            "--layout indexed",
            "--layout plain",
        )
    return bool(layout == "indexed")


def _records(records: list[dict[str, Any]], reading: Reading) -> Found:
    """Their fields are a table's columns, unless one field holds all of a state's values."""
    names = action_spellings(enumerate(records))
    if are_indices(names):
        return Found(enumerate(records), "a row's number is its state")
    check_table_size(len(names) * len(records))
    columns = [
        Column(place, name, [one.get(name) for one in records]) for place, name in enumerate(names)
    ]
    nested = [one for one in columns if not (one.is_state or _is_number(one.cells[0]))]
    values = [one for one in nested if _VALUE.fullmatch(_plain(one.label)) or _has_fractions(one)]
    if not values:
        return table_in(columns, reading)
    states = [one for one in columns if one.is_state]
    if len(values) > 1 or len(states) != 1:
        raise Invalid("expected a field called state in each item, and one with its values")
    rows = zip(states[0].states(alone=True), values[0].cells, strict=True)
    return Found(rows, f"each item is a state, with its values in {values[0].label}")


def _has_fractions(column: Column) -> bool:
    rows = (row for row in column.cells[:999] if not _is_number(row))
    return any(float in map(type, row.values() if type(row) is dict else row) for row in rows)

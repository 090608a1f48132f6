"""Q-tables in the shapes that people's own scripts give them in JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...errors import Invalid, shown, unknown_name
from ...policy import Policy
from ...states import state_key, state_of
from . import Reading, ambiguous
from .cells import Row, dense_rows, grouped, table_from

_TABLE = re.compile(r"q|q?(table|values?|vals|matrix|dict)|data|rows|entries|states|weights")
_GAMMA = re.compile(r"gamma|discount(factor|rate)?|γ")
_ACTIONS = re.compile(r"actions?(names|space|list|labels)?|columns")
_VALUE = re.compile(r"q|q?(values?|vals?)|actions")
_USUAL_ACTIONS = {"left", "right", "up", "down", "hit", "stand", "stick", "stay", "north", "south"}
_JOINED = re.compile(r"(.+?)\s*[|:;,_]+\s*([^|:;,_]+)", re.S)


def read(text: str, reading: Reading) -> Policy:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise Invalid(f"not valid JSON: {error}") from None
    about: dict[str, Any] = {}
    prefix = ""
    while isinstance(document, dict) and (
        field := _table_field(document, reading.take("field"), not prefix)
    ):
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
    rows, layout = _rows(document, reading)
    if (
        isinstance(index := about.get("index"), list)
        and isinstance(document, list)
        and len(index) == len(document)
    ):
        rows, layout = zip(index, document, strict=True), "its states are in the field 'index'"
    return table_from(rows, prefix + layout, reading, names, gamma)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs):
        for name, value in pairs:
            if merged[name] != value:
                raise Invalid(f"{shown(name)} is there twice, with different values")
    return merged


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_number(value: Any) -> bool:
    return not isinstance(value, (list, dict))


def _table_field(document: dict[str, Any], wanted: str | None, outermost: bool) -> str | None:
    """The field that holds the table, if the document is more than the table."""
    if wanted is not None and outermost:
        if wanted not in document:
            raise Invalid(unknown_name("field", wanted, document), "--field")
        return wanted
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


def _rows(table: Any, reading: Reading) -> tuple[Iterable[Row], str]:
    if not isinstance(table, (list, dict)) or not table:
        raise Invalid("there is no Q-table in it")
    if isinstance(table, list):
        return _list_rows(table, reading)
    if all(map(_is_number, table.values())):
        cells = ((*_state_and_action(key), value) for key, value in table.items())
        return grouped(cells), "each key is a state and then an action"
    if _actions_come_first(table, reading):
        columns = {
            name: one.items() if isinstance(one, dict) else enumerate(one)
            for name, one in table.items()
        }
        cells = ((state, name, q) for name, column in columns.items() for state, q in column)
        return grouped(cells), "each key is an action"
    return _nested(table, ()), "each key is a state"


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
    if reading.take("layout") in ("states-first", "actions-first"):
        return reading.take("layout") == "actions-first"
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


def _list_rows(table: list[Any], reading: Reading) -> tuple[Iterable[Row], str]:
    first = table[0]
    if isinstance(first, dict):
        if not any(_plain(name) == "state" for name in first):
            return enumerate(table), "a row's number is its state"
        return _records(
            [
                {_plain(k): v for k, v in one.items()} if isinstance(one, dict) else {}
                for one in table
            ]
        )
    if not all(isinstance(row, list) for row in table):
        raise Invalid("expected a list of values for each state")
    if all(len(row) == 2 and not _is_number(row[1]) for row in table) and _are_pairs(
        table, reading
    ):
        return map(tuple, table), "each item is a state and its values"
    if all(len(row) == 3 and _is_number(row[2]) for row in table) and _are_triples(table, reading):
        return grouped(table), "each item is a state, an action and a value"
    if all(map(_is_number, first)):
        return enumerate(table), "a row's number is its state"
    try:
        return dense_rows(np.array(table, float))
    except (ValueError, TypeError):
        raise Invalid("its lists are not all of one length, or hold more than numbers") from None


def _are_pairs(table: list[list[Any]], reading: Reading) -> bool:
    """Or else it is a grid that is two cells wide."""
    if any(
        _is_number(state) or isinstance(values, dict) or len(state) != len(values)
        for state, values in table
    ):
        return True
    whole = [all(type(part) is not float for row in table for part in row[at]) for at in (0, 1)]
    if whole == [True, False] and reading.take("layout") not in ("plain", "indexed"):
        raise ambiguous(
            "each item could be a state and its values, or two cells of a grid",
            "--layout indexed",
            "--layout plain",
        )
    return reading.take("layout") == "indexed"


def _are_triples(table: list[list[Any]], reading: Reading) -> bool:
    """Or else there are three actions."""
    if reading.take("layout") in ("plain", "triples"):
        return reading.take("layout") == "triples"
    if any(
        isinstance(part, (list, dict)) or (type(part) is str and part.isalpha())
        for row in table
        for part in row[:2]
    ):
        return True
    whole = all(
        type(state) is int and type(action) is int and action >= 0 for state, action, _ in table
    )
    if (
        whole
        and len({(row[0], row[1]) for row in table}) == len(table) > 3
        and any(type(row[2]) is float for row in table)
    ):
        raise ambiguous(
            "each item could be three values, or a state, an action and a value",
            "--layout plain",
            "--layout triples",
        )
    return False


def _records(records: list[dict[str, Any]]) -> tuple[Iterable[Row], str]:
    value = next((name for name in records[0] if _VALUE.fullmatch(name)), None)
    needed = {"state", *filter(None, [value]), *(records[0].keys() & {"action"})}
    for number, record in enumerate(records, 1):
        if missing := needed - record.keys():
            raise Invalid(f"item {number} has no {min(missing)}")
    if value is None:
        if "action" in needed:
            raise Invalid("its items have a state and an action, but no Q-value")
        return [(one.pop("state"), one) for one in records], "each item is a state and its values"
    if _is_number(records[0][value]) and "action" in needed:
        cells = ((one["state"], one["action"], one[value]) for one in records)
        return grouped(cells), "each item is a state, an action and a value"
    return [(one["state"], one[value]) for one in records], "each item is a state and its values"

"""A log's text as named columns, from CSV, NDJSON or a JSON list."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

import orjson

from ...errors import Invalid, shown
from ...transitions import SHORT_FORM
from ..delimited import cell_number, rows_of
from .columns import FLAGS, LISTS, REQUIRED, Choices, ColumnMap, mapping_of

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_RECORDS_AT_ONCE = 1000
# How base64 spells the start of an LZ4 frame, which is what RLlib packs a pickle in.
_COMPRESSED = "BCJNG"


@dataclass
class Sheet:
    # Each row's line number.
    places: list[int] = field(default_factory=list)
    columns: dict[str, list[Any]] = field(default_factory=dict)
    # What the lines of an exported log say about it.
    headers: list[dict[str, Any]] = field(default_factory=list)
    # None unless the cells are a CSV's text.
    decimal_comma: bool | None = None

    def values(self, name: str, role: str) -> list[Any]:
        """The column, read as the field `role`."""
        if self.decimal_comma is None:
            return self.columns[name]
        read = lru_cache(1024)(partial(_cell, role, self.decimal_comma))
        return list(map(read, self.columns[name]))


def sheet_of(text: str, choices: Choices) -> Sheet:
    return (_json if re.match(r"\s*[{\[]", text) else _csv)(text, choices)


def may_be_flags(cells: list[Any]) -> bool:
    """Whether it has nothing but true and false, or two words that could stand for them."""
    if any(type(cell) in (list, dict) for cell in cells):
        return False
    held = set(cells) - {None}
    return held <= {0, 1} or (len(held) <= 2 and all(type(cell) is str for cell in held))


def _json(text: str, choices: Choices) -> Sheet:
    sheet = Sheet()
    records = _records(text, sheet)
    spare: set[str] = set()
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        places, rows = zip(*some, strict=True)
        for name in dict.fromkeys(chain.from_iterable(rows)):
            if name not in sheet.columns:
                sheet.columns[name] = [None] * len(sheet.places)
        for name, column in sheet.columns.items():
            cells = [row.get(name) for row in rows]
            # Of a column that is left out, only this matters. Its cells may be large.
            column += [-1] * len(rows) if name in spare and not may_be_flags(cells) else cells
        if not sheet.places:
            mapping = mapping_of(list(sheet.columns), choices)
            if {*SHORT_FORM[:4]} <= mapping.keys() and not _has_batches(sheet, mapping):
                spare = sheet.columns.keys() - chain.from_iterable(mapping.values())
        sheet.places += places
    if _has_batches(sheet, mapping := mapping_of(list(sheet.columns), choices)):
        _unbatch(sheet, mapping)
    return sheet


def _records(text: str, sheet: Sheet) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, record in _json_values(text):
        if type(record) is list and len(record) in (2, 4, 5):
            record = dict(zip(SHORT_FORM, record, strict=False))
        if type(record) is not dict:
            raise Invalid(f"expected a transition, got {shown(record)}", f"line {number}")
        if type(header := record.get("log")) is dict:
            sheet.headers.append(header)
        else:
            yield number, record


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """One a line or, if the file is one JSON list of transitions, one an item."""
    if re.match(r"\s*\[", text):
        with suppress(orjson.JSONDecodeError):
            whole = orjson.loads(text)
            if len(whole) < 2 or type(whole[1]) in (list, dict):
                yield from enumerate(whole, 1)
                return
    for number, match in enumerate(re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text), 1):
        if (line := match[1]).strip():
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise Invalid(f"not valid JSON: {error.msg}", f"line {number}") from None


def _counted(mapping: ColumnMap) -> str:
    """The field that has a single number or name for each step."""
    return "reward" if "reward" in mapping else "action"


def _has_batches(sheet: Sheet, mapping: ColumnMap) -> bool:
    names = mapping.get(_counted(mapping))
    return names is not None and type(sheet.columns[names[0]][0]) is list


def _unbatch(sheet: Sheet, mapping: ColumnMap) -> None:
    """Makes a row of each step, where a line has a list for each column."""
    counted = _counted(mapping)
    sizes = [len(one) if type(one) is list else 1 for one in sheet.columns[mapping[counted][0]]]
    shared = ("episode", "sender", "undone")
    stepwise = {name for role, names in mapping.items() if role not in shared for name in names}
    for name, batches in sheet.columns.items():
        column = sheet.columns[name] = []
        for place, size, cell in zip(sheet.places, sizes, batches, strict=True):
            first = cell[0] if type(cell) is list and cell else cell
            if name in stepwise and type(first) is str and first.startswith(_COMPRESSED):
                raise Invalid(
                    f"{shown(name)} is a compressed pickle, which could run code and is never "
                    "loaded: have RLlib write the log with output_compress_columns=[]",
                    f"line {place}",
                )
            fits = type(cell) is list and len(cell) == size
            if not fits and name in stepwise and cell is not None:
                raise Invalid(
                    f"it has {size} {counted}s, so {shown(name)} must be a list of {size} too",
                    f"line {place}",
                )
            column += cell if fits else [cell] * size
    sheet.places = [at for at, size in zip(sheet.places, sizes, strict=True) for _ in range(size)]


def _csv(text: str, choices: Choices) -> Sheet:
    rows, decimal_comma = rows_of(text)
    first = [[cell.strip() for cell in row] for _, row in rows[:20]]
    header = max(first, key=partial(_as_header, choices), default=[])
    if not any(_as_header(choices, header)[:2]):
        raise Invalid("expected a header row that names state, action, reward and next_state")
    start = first.index(header)
    if header[0].startswith("{"):
        raise Invalid("not valid JSON: remove the text before the first transition", "line 1")
    rows = [row for row in islice(rows, start, None) if row[1] != rows[start][1]]
    used = set(chain.from_iterable(mapping_of(header, choices).values()))
    for name in (name for name in used if header.count(name) > 1):
        raise Invalid(f"two columns are called {shown(name)}: rename one")
    least = max((header.index(name) + 1 for name in used), default=0)
    for number, row in rows:
        if len(row) != len(header):
            if len(row) < least or "".join(row[len(header) :]).strip():
                raise Invalid(f"expected {len(header)} cells, got {len(row)}", f"line {number}")
            row += [""] * (len(header) - len(row))
    # A first column with no name is the row's number.
    columns = {
        name or f"column {at + 1}": [row[at] for _, row in rows]
        for at, name in enumerate(header)
        if name or (at and any(row[at].strip() for _, row in rows))
    }
    return Sheet([number for number, _ in rows], columns, decimal_comma=decimal_comma)


def _as_header(choices: Choices, row: list[str]) -> tuple[bool, bool, int, int]:
    """Greater for a row that is more like a header."""
    fields, names = mapping_of(row, choices).keys(), [cell for cell in row if cell]
    words = len(names) > 2 and all(cell_number(name, True) is None for name in names)
    return fields >= set(REQUIRED), words, len(fields), len(names)


def _cell(role: str, decimal_comma: bool, text: str) -> Any:
    text = text.strip()
    if not text or role in ("episode", "sender"):
        return text or None
    if (number := cell_number(text, decimal_comma)) is not None:
        return number
    word = text.lower()
    if (role in FLAGS and word in _WORDS) or (role in LISTS and word in ("true", "false")):
        return _WORDS[word]
    # A table's key for anything but a flat list is made from the text itself.
    if text.startswith(("[", "(")) and not re.search(r"[\[(]", text[1:]):
        return list_in(text)
    return text


def list_in(text: str) -> Any:
    """The numbers, in lists to any depth, as Python or NumPy prints them; or else the text."""
    lists: list[list[Any]] = [[]]
    for token in re.findall(r"[\[\]()]|[^\s,\[\]()]+", text):
        if token in "[(":
            lists.append([])
        elif token in "])" and len(lists) > 1:
            lists[-2].append(lists[-1])
            lists.pop()
        elif (number := cell_number(token, False)) is not None:
            lists[-1].append(number)
        elif token.lower() in ("true", "false"):
            lists[-1].append(_WORDS[token.lower()])
        else:
            return text
    return lists[0][0] if len(lists) == len(lists[0]) == 1 and lists[0][0] != [] else text

"""Q-tables in CSV, however they were saved."""

import re
from collections import Counter
from typing import Any

from ...errors import Invalid, shown
from ...policy import Policy
from ..delimited import Rows, cell_number, rows_of
from . import Reading, ambiguous
from .cells import grouped, table_from

_STATE = re.compile(
    r"(states?|s|obs|observation)[ _-]?(id|index|key|\d*)|key|board|id|x|y|z|row|col|column"
)
_INDEX = re.compile(r"|index|unnamed: 0")
_VALUE = re.compile(r"q|(q[ _-]?)?(value|val)s?")
_NUMBERED = re.compile(r"(?:(?:action|a|q)[ _-]?)?(\d+)", re.I)
_NOT_FINITE = ("nan", "inf", "-inf")


def is_heading(name: str) -> bool:
    """Whether a column of this name would be taken for something other than a named action."""
    return any(kind.fullmatch(name.lower()) for kind in (_STATE, _INDEX, _VALUE, _NUMBERED))


def _unguarded(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def read(text: str, reading: Reading) -> Policy:
    raw, decimal_comma = rows_of(text)
    raw, left_out = _tidied(_rectangle(raw), decimal_comma)
    rows = [[cell.strip() for cell in row] for _, row in raw]
    header = rows[0] if _is_header(rows, decimal_comma) else None
    kept = [at for at, row in enumerate(rows) if row != header]
    body, labels = [rows[at] for at in kept], [name.lower() for name in header or ()]
    if not body:
        raise Invalid("there are no states in it")
    first, last = _state_columns(labels, body, reading, decimal_comma)
    values = _values([row[last:] for row in body], decimal_comma)
    states: list[Any] = [[_unguarded(cell) for cell in row[first:last]] for row in body]
    if last - first == 1:
        states = _single_states([raw[at][1][first] for at in kept])
    layout = (
        f"the state is in column {last}"
        if last - first == 1
        else f"a state is columns {first + 1} to {last}"
    )
    if not last:
        states, layout = list(range(len(body))), "a row's number is its state"
    if left_out:
        layout += f", and the text in {', '.join(left_out)} is left out"
    if len(rest := labels[last:]) == 2 and rest[0] in ("action", "a") and _VALUE.fullmatch(rest[1]):
        cells = zip(states, (row[last] for row in body), (row[1] for row in values), strict=True)
        return table_from(grouped(cells), f"{layout}, with one action a row", reading)
    if header is None:
        return table_from(zip(states, values, strict=True), f"{layout}, with no header", reading)
    names = _action_names(header[last:])
    if any(name != _unguarded(name) for name in header[last:]):  # names, even if they are digits
        return table_from(zip(states, values, strict=True), layout, reading, names)
    by_name = (dict(zip(names, row, strict=True)) for row in values)
    return table_from(zip(states, by_name, strict=True), layout, reading)


def _rectangle(rows: Rows) -> Rows:
    """Without title lines above, notes below, and columns that hold nothing."""
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in rows]
    inside = [
        at
        for at, count in enumerate(filled)
        if count > 1 or cell_number(rows[at][1][0].strip(), True) is not None
    ]
    if not inside or max(filled) < 2:
        raise Invalid("expected rows with a value for each action")
    rows = rows[inside[0] : inside[-1] + 1]
    used = sorted({at for _, row in rows for at, cell in enumerate(row) if cell.strip()})
    usual = Counter(len(row) for _, row in rows).most_common(1)[0][0]
    for line, row in rows:
        if (len(row) <= used[-1] and len(row) < usual) or any(cell.strip() for cell in row[usual:]):
            raise Invalid(f"line {line} has {len(row)} cells, and the others have {usual}")
    return [(line, [row[at] for at in used]) for line, row in rows]


def _tidied(rows: Rows, decimal_comma: bool) -> tuple[Rows, list[str]]:
    """Under a header that names the state column: with that first, and without columns of notes."""
    names = [cell.strip() for cell in rows[0][1]]
    states = [at for at, name in enumerate(names) if name.lower() == "state"]
    if len(states) != 1 or len(rows) < 2:
        return rows, []
    order, notes = states, []
    for at, name in enumerate(names):
        if at == states[0] or _INDEX.fullmatch(name.lower()):
            continue
        if _is_notes(name.lower(), [row[at].strip() for _, row in rows[1:]], decimal_comma):
            notes.append(shown(name))
        else:
            order.append(at)
    return [(line, [row[at] for at in order]) for line, row in rows], notes


def _is_notes(name: str, cells: list[str], decimal_comma: bool) -> bool:
    if _STATE.fullmatch(name) or name in ("action", "a") or not any(cells):
        return False
    return all(
        re.fullmatch(r"\D+", cell) and _is_text(cell, decimal_comma) for cell in cells if cell
    )


def _is_text(cell: str, decimal_comma: bool) -> bool:
    return (
        bool(cell) and cell.lower() not in _NOT_FINITE and cell_number(cell, decimal_comma) is None
    )


def _is_header(rows: list[list[str]], decimal_comma: bool) -> bool:
    first, counting = rows[0], [str(number) for number in range(len(rows[0]))]
    if any(_is_text(cell, decimal_comma) for cell in first[1:]) or _STATE.fullmatch(
        first[0].lower()
    ):
        return True
    if first[1:] == counting[:-1] and (not first[0] or _is_text(first[0], decimal_comma)):
        return True
    return first == counting and not all(cell.lstrip("-").isdigit() for row in rows for cell in row)


def _state_columns(
    labels: list[str], body: list[list[str]], reading: Reading, decimal_comma: bool
) -> tuple[int, int]:
    """From which column to which the state is: (0, 0) if there is none."""
    if reading.take("layout") in ("plain", "indexed"):
        return 0, int(reading.take("layout") == "indexed")
    first = last = int(
        len(labels) > 2 and bool(_INDEX.fullmatch(labels[0]) and _STATE.fullmatch(labels[1]))
    )
    while last < len(labels) - 1 and _STATE.fullmatch(labels[last]):
        last += 1
    if last:
        return first, last
    if any(_STATE.fullmatch(label) and label.startswith("state") for label in labels):
        raise Invalid("its state column must come before the actions")
    column = [row[0] for row in body]
    if (labels and _INDEX.fullmatch(labels[0])) or any(
        _is_text(cell, decimal_comma) for cell in column
    ):
        return 0, 1
    if (
        all(cell.isdigit() for cell in column)
        and len(set(column)) == len(column) > 1
        and labels[:1] != ["0"]
    ):
        raise ambiguous(
            "its first column could be the state or an action", "--layout indexed", "--layout plain"
        )
    return 0, 0


def _single_states(cells: list[str]) -> list[str]:
    # Boards, with spaces for empty squares, are all of one length.
    boards = len(set(map(len, cells))) == 1 < len({len(cell.strip()) for cell in cells})
    if boards and not all(cell.strip().isdigit() for cell in cells):
        return cells
    if (
        cells[-1].strip().lower() in ("total", "sum", "mean", "average")
        and cells[0].strip().isdigit()
    ):
        raise Invalid(f"its last row, {shown(cells[-1])}, looks like a summary: delete it")
    if not all(cell.strip() for cell in cells):
        raise Invalid(
            f"row {[cell.strip() for cell in cells].index('') + 1} of its values has no state"
        )
    return [_unguarded(cell.strip()) for cell in cells]


def _values(rows: list[list[str]], decimal_comma: bool) -> list[list[Any]]:
    """Numbers where the cells are such. Anything else is left for the refusal to quote."""
    marks = {mark for row in rows for cell in row for mark in ".," if mark in cell}
    comma = marks == {","} and (
        decimal_comma or not any(re.fullmatch(r"-?\d+,\d{3}", c) for r in rows for c in r)
    )
    return [
        [cell if (number := cell_number(cell, comma)) is None else number for cell in row]
        for row in rows
    ]


def _action_names(header: list[str]) -> list[str]:
    numbered = [match[1] for name in header if (match := _NUMBERED.fullmatch(name))]
    counts_from_zero = sorted(numbered, key=int) == [str(number) for number in range(len(header))]
    names = numbered if counts_from_zero else [_unguarded(name) for name in header]
    if not all(names) or len(set(names)) < len(names):
        raise Invalid("its header needs a different name for each action's column")
    return names

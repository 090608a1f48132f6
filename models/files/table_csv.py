"""A Q-table as CSV: written with a state column and a header, and read in many layouts."""

import csv
import io
import re
from collections import Counter

import numpy as np

from ..errors import Invalid, shown
from ..policy import Policy
from ..tables.table import Table
from .delimited import Rows, rows_of
from .foreign import Reading, ambiguous
from .foreign.cells import table_from
from .foreign.columns import Column, is_reserved, is_word, names_the_state
from .foreign.roles import table_in

_PLAIN_TEXT = re.compile(
    r"-?[0-9]+|(?!(?i:true|false)$|[0-9.][0-9.eE+-]*$)[\w\[{.][^\r\n]*(?<![\s'])"
)

_POINT = re.compile(r"\s*[-+−]?\d*\.\d+(?:[eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"-?\d+,\d{3}")
_SAMPLE = 1000


def read(text: str, reading: Reading) -> Policy:
    return table_from(table_in(_columns(text, reading), reading), reading)


def _columns(text: str, reading: Reading) -> list[Column]:
    lines, semicolons = rows_of(text)
    rows = _rectangle(lines)
    comma = _has_decimal_commas(rows[:_SAMPLE] + rows[-_SAMPLE:], semicolons)
    header = rows[0] if _is_header(rows[:_SAMPLE], comma, reading) else None
    if not (rows := [row for row in rows if row != header]):
        raise Invalid("there are no states in it")
    names = [name.strip() for name in header] if header else [None] * len(rows[0])
    if twice := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise Invalid(f"two of its columns are called {shown(twice[0])}")
    named_cells = zip(names, zip(*rows, strict=True), strict=True)
    used = [(name, cells) for name, cells in named_cells if name or any(map(str.strip, cells))]
    columns = [Column(place, *one, comma) for place, one in enumerate(used)]
    if not reading.has("state_columns"):
        _check_last_row(columns)
    return columns


def _rectangle(lines: Rows) -> list[list[str]]:
    """Without title lines above and notes below."""

    def is_inside(row: list[str]) -> bool:
        return sum(map(bool, map(str.strip, row))) > 1 or not is_word(row[0] or "?", True)

    first = next((at for at, (_, row) in enumerate(lines) if is_inside(row)), len(lines))
    lines = lines[first:]
    while lines and not is_inside(lines[-1][1]):
        lines.pop()
    usual = Counter(len(row) for _, row in lines).most_common(1)[0][0] if lines else 0
    if usual < 2:
        raise Invalid("expected rows with a value for each action")
    for line, row in lines:
        if len(row) != usual:
            needed = any(any(other[len(row) :]) for _, other in lines[:_SAMPLE])
            if any(map(str.strip, row[usual:])) or (len(row) < usual and needed):
                raise Invalid(f"line {line} has {len(row)} cells, and the others have {usual}")
            row[:] = [*row, *[""] * usual][:usual]
    return [row for _, row in lines]


def _has_decimal_commas(rows: list[list[str]], semicolons: bool) -> bool:
    cells = [cell for row in rows for cell in row]
    return not any(map(_POINT.fullmatch, cells)) and (
        semicolons or not any(map(_THOUSANDS.fullmatch, cells))
    )


def _is_header(rows: list[list[str]], comma: bool, reading: Reading) -> bool:
    """Whether the first row is unlike those under it."""
    first, *body = ([cell.strip() for cell in row] for row in rows)
    if names_the_state(first[0]) or (not first[0] and any(row[0] for row in body)):
        return True
    under = [[row[at] for row in body if row[at]] for at in range(len(first))]
    for cell, cells in zip(first[1:], under[1:], strict=True):
        if is_word(cell, comma) and 2 * sum(is_word(one, comma) for one in cells) < len(cells):
            return True
    # Headings may be numbers too, which then rise, and are whole where the values are not.
    places = [at for at, cell in enumerate(first) if cell and not is_word(cell, comma)]
    numbers = [first[at] for at in places]
    if not (all(map(str.isdecimal, numbers)) and sorted({*numbers}, key=int) == numbers):
        return False
    whole = [cell.lstrip("-").isdigit() for at in places for cell in under[at]]
    if numbers == [str(at) for at in range(len(numbers))]:
        return is_word(first[0], comma) or not all(whole)
    if reading.has("value_columns"):
        return True
    if len(numbers) < 2 or any(whole) or not whole or reading.has("state_columns", "layout"):
        return False
    raise ambiguous(
        "its first row could be a header, or a state",
        f"--value-columns {','.join(numbers)}",
        f"--state-columns {places[0]}",
    )


def _check_last_row(columns: list[Column]) -> None:
    """A spreadsheet's row of totals has a label where the others have a state."""
    labels, above = columns[0], len(columns[0].cells) - 1
    if above < 2 or not any(map(str.isalpha, labels.cells[-1])) or not is_word(labels.values[-1]):
        return
    array = np.array([one.numbers for one in columns[1:] if not np.isnan(one.numbers[-1])])
    sums = np.nansum(array[:, :-1], axis=1) if array.size else np.zeros(0)
    if not np.isnan(labels.numbers[:-1]).any() or (
        sums.any() and any(np.allclose(array[:, -1], one, 0.005) for one in (sums, sums / above))
    ):
        raise Invalid(
            f"its last row, {shown(labels.cells[-1])}, looks like a summary: delete it or, if it "
            "is a state, run `qloop convert` on it with --state-columns"
        )


def encode(policy: Policy, table: Table) -> bytes:
    actions, text = policy.description.actions, io.StringIO()
    names = [f"'{name}'" if is_reserved(name) else _guarded(name) for name in actions.names or ()]
    writer = csv.writer(text)
    writer.writerow(["state", *(names or range(actions.count))])
    filler = table.filler
    for state, row in table.rows.items():
        values = ["-inf" if q == filler else q for q in row] if filler in row else row
        writer.writerow([_guarded(state), *values])
    return text.getvalue().encode()


def _guarded(text: str) -> str:
    """In apostrophes if a spreadsheet might run it as a formula, or a reader might change it."""
    return text if _PLAIN_TEXT.fullmatch(text) else f"'{text}'"

"""CSV as people save it: commas, semicolons or tabs, empty rows, and decimal commas."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

from ..errors import Invalid

Rows = list[tuple[int, list[str]]]

# No leading zeros and no underscores: "007" and "1_23" are text.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"[-+]?[0-9]+")


def rows_of(text: str) -> tuple[Rows, bool]:
    """The untrimmed rows that hold something, by line; and whether commas may be decimal."""
    try:
        delimiter = max(("\t", ";", "|", ","), key=lambda one: _fit(text, one))
        if not _fit(text, delimiter):
            delimiter = " "
        reader = _reader(text, delimiter)
        rows = [(reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise Invalid(f"not valid CSV: {error}") from None
    comment = ("#",) if delimiter == " " else ("# ", "sep=")
    kept = [
        (number, row)
        for number, row in rows
        if any(map(str.strip, row)) and not row[0].startswith(comment)
    ]
    return kept, delimiter != ","


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter == " "
    )


def _fit(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter cuts into the same number of cells."""
    widths = Counter(
        len(row) for row in islice(_reader(text[:100_000], delimiter), 50) if len(row) > 1
    )
    return max(widths.values(), default=0)


def cell_number(text: str, decimal_comma: bool) -> float | None:
    text = text.replace("−", "-")
    if decimal_comma and "." not in text:
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return None
    if _INTEGER.fullmatch(text):
        return int(text) if len(text) < 19 else None
    return float(text)

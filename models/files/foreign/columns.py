"""A column of someone else's table, and what its cells show it to be."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import Invalid, unknown_name
from ..delimited import cell_number

_STATE = re.compile(r"states?(?:[ _-]?(?:id|index|key|\d+))?")
_NUMBERED = re.compile(r"(?:(?:action|a|q)[ _-]?)?(\d+)")
_NO_NUMBER = (None, "", "nan", "inf", "-inf")
_FLAGS = {"true": True, "false": False}


def names_the_state(name: str) -> bool:
    return bool(_STATE.fullmatch(name.lower()))


def is_reserved(text: str) -> bool:
    """Whether a heading or a state in these words would be read as more than text."""
    lower = text.lower()
    return names_the_state(text) or lower in ("action", *_FLAGS) or bool(_NUMBERED.fullmatch(lower))


def unguarded(cell: str) -> str:
    """Apostrophes around a cell mark it as plain text."""
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == "'" else cell


def is_word(cell: Any, decimal_comma: bool = False) -> bool:
    """Neither a number, nor a way of writing that there is none."""
    if type(cell) is not str:
        return cell is not None and type(cell) not in (int, float)
    text = cell.strip()
    return text.lower() not in _NO_NUMBER and cell_number(text, decimal_comma) is None


class Column:
    def __init__(
        self, place: int, name: str | None, cells: Sequence[Any], decimal_comma: bool = False
    ) -> None:
        """`name` is None in a table with no header. Cells are a CSV's text, or JSON values."""
        self.place, self.name, self.cells, self._comma = place, name, cells, decimal_comma
        self.label = unguarded(name) if name else f"column {place + 1}"
        self.is_state = names_the_state(name or "")
        self.is_action = (name or "").lower() == "action"
        # For a heading such as `2` or `a2`.
        self.number = (
            int(match[1]) if (match := _NUMBERED.fullmatch((name or "").lower())) else None
        )

    @cached_property
    def values(self) -> list[Any]:
        """Numbers where the cells are such. Anything else is left for a refusal to quote."""
        comma = self._comma
        return [
            cell
            if type(cell) is not str or (number := cell_number(cell.strip(), comma)) is None
            else number
            for cell in self.cells
        ]

    @cached_property
    def numbers(self) -> Any:
        """An array, with NaN for each cell that is no number."""
        return np.array(
            [x if type(x) in (int, float) and abs(x) < 1e300 else math.nan for x in self.values]
        )

    @cached_property
    def has_words(self) -> bool:
        return any(is_word(self.values[at]) for at in np.flatnonzero(np.isnan(self.numbers)))

    @cached_property
    def is_fractional(self) -> bool:
        return bool((self.numbers % 1 > 0).any())

    @cached_property
    def is_full(self) -> bool:
        return not any(cell is None or cell == "" for cell in self.cells)

    @property
    def is_empty(self) -> bool:
        return all(cell is None or cell == "" for cell in self.cells)

    @property
    def could_be_key(self) -> bool:
        return self.is_full and not self.is_fractional

    @property
    def has_no_numbers(self) -> bool:
        """For a column of notes, or an empty one."""
        return bool(np.isnan(self.numbers).all()) and (self.has_words or self.is_empty)

    @cached_property
    def is_real(self) -> bool:
        """Whether it is written as values are, and counts and indices are not."""
        return self.is_fractional or float in map(type, self.values)

    @property
    def may_be_a_count(self) -> bool:
        return not self.is_real and bool((self.numbers > 0).any() and not (self.numbers < 0).any())

    def states(self, alone: bool) -> list[Any]:
        """Its cells as states or, if not `alone`, as parts of states."""
        if not self.is_full:
            row = next(at for at, cell in enumerate(self.cells, 1) if cell is None or cell == "")
            raise Invalid(f"row {row} of its values has nothing in {self.label}")
        if not (self.has_words or self.is_fractional):
            return self.values
        if set(map(type, self.cells)) != {str}:
            return [str(x) if type(x) is float and x % 1 else x for x in self.cells]
        texts = [cell.strip() for cell in self.cells]
        # Boards, with spaces for empty squares, are all of one length.
        if alone and len(set(map(len, self.cells))) == 1 < len(set(map(len, texts))):
            return list(self.cells)
        return [_FLAGS.get(text.lower(), unguarded(text)) for text in texts]


def identifying(columns: Sequence[Column]) -> int | None:
    """How many of the columns, from the first, it takes to tell every row from the others."""
    keys: Sequence[Any] = [0] * len(columns[0].cells) if columns else ()
    for count, column in enumerate(columns, 1):
        cells = map(str, column.cells) if column.has_words else column.values
        seen: dict[Any, int] = {}
        keys = [seen.setdefault(pair, len(seen)) for pair in zip(keys, cells, strict=True)]
        if len(seen) == len(keys):
            return count
    return None


def chosen(columns: list[Column], option: str, text: str, from_the_end: bool) -> list[Column]:
    """The columns that an option names, or so many of them."""
    by_name = {column.label.casefold(): column for column in columns}
    if text.isdecimal():
        if (count := int(text)) >= len(columns) + from_the_end or count < from_the_end:
            raise Invalid(f"the table has {len(columns)} columns", option)
        return columns[-count:] if from_the_end else columns[:count]
    names = list(dict.fromkeys(name.strip().casefold() for name in text.split(",")))
    for name in names:
        if name not in by_name:
            raise Invalid(unknown_name("column", name, (one.label for one in columns)), option)
    return [by_name[name] for name in names]

"""Q-tables that are arrays of numbers, in JSON or from NumPy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Invalid
from . import Reading
from .cells import Found
from .columns import Column
from .roles import table_in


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

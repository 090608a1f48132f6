"""A Q-table as a NumPy array, whose last axis is the action."""

import io
import math

import numpy as np

from .. import limits
from ..errors import Invalid, shown
from ..policy import Policy
from ..spaces.keys import parts_of
from ..tables.table import Table
from .foreign import Reading, pickle_refusal
from .foreign.cells import table_from
from .foreign.roles import array_table


def encode(policy: Policy, table: Table) -> bytes:
    """States that the table has not learned get its initial values."""
    states = list(map(parts_of, table.rows))
    for key, state in zip(table.rows, states, strict=True):
        if len(state) != len(states[0]) or not all(
            type(part) is int and part >= 0 for part in state
        ):
            raise Invalid(f"state {shown(key)} cannot index an array: use .json or .csv")
    shape = (*(max(axis) + 1 for axis in zip(*states, strict=True)), len(table.initial))
    if len(shape) == 2 and (grid := getattr(policy.description.states, "grid", None)):
        shape = (max(shape[0], math.prod(grid)), shape[1])
    if not states or math.prod(shape) > limits.TABLE_VALUES:
        raise Invalid(f"its states would make an array of shape {shape}: use .json or .csv")
    array, file = np.full(shape, table.initial[0]), io.BytesIO()
    array[tuple(np.transpose(states))] = list(table.rows.values())
    np.save(file, array)
    return file.getvalue()


def decode(content: bytes, reading: Reading) -> Policy:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError, MemoryError, SyntaxError) as error:
        if "allow_pickle" in str(error):
            raise pickle_refusal() from None
        raise Invalid(f"not a whole NumPy array ({str(error)[:100]})") from None
    if array.dtype.kind not in "iuf" or not 0 < array.size <= limits.TABLE_VALUES:
        raise Invalid(
            f"expected 1 to {limits.TABLE_VALUES:,} numbers, got {array.size:,} of {array.dtype}"
        )
    return table_from(array_table(array, reading), reading)

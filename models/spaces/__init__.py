"""What a policy's states and actions look like, and the checks that admit them."""

import math
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from operator import iadd
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import Invalid, shown, unknown_name
from .cells import key_function
from .keys import state_key, state_of
from .layouts import Box, Fields, Layout, Positive

# A checked state: a key from `DiscreteStates`, or packed numbers from `VectorStates`.
State = Any
Mask = list[bool]


class DiscreteStates(msgspec.Struct, frozen=True, tag="symbols", omit_defaults=True):
    """A table's states: integers, text, and lists or objects of those."""

    # Rows and columns, where the states are the cells of a grid, numbered row by row.
    grid: tuple[Positive, Positive] | None = None

    read = staticmethod(state_key)
    written = staticmethod(state_of)


class VectorStates(msgspec.Struct, frozen=True, tag="numbers", omit_defaults=True, dict=True):
    """States that are a fixed count of numbers. A checked state is those numbers, packed."""

    shape: tuple[Positive, ...]
    dtype: Literal["float32", "uint8"] = "float32"
    # How a state that is not simply numbers in `shape` is laid out as such.
    layout: Layout | None = None
    # Above 1, a state is that many observations in a list, oldest first.
    frames: Positive = 1
    # For a table: per number, the edges between its bins.
    bins: tuple[tuple[float, ...], ...] | None = None
    # For a table of named fields, each of which has its own bins or needs none.
    by_fields: bool = False

    def __post_init__(self) -> None:
        if self.size > limits.STATE_NUMBERS:
            raise Invalid(f"a state may hold up to {limits.STATE_NUMBERS:,} numbers")
        if self.bins is not None and len(self.bins) != self.size:
            raise Invalid(f"expected bins for each of {self.size} numbers, got {len(self.bins)}")
        if self.layout and self.layout.size != self.size:
            raise Invalid(f"the layout has {self.layout.size} numbers, not {self.size}")
        if self.by_fields:
            self._fields_key  # noqa: B018  (it refuses fields that a table cannot take)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def bytes_each(self) -> int:
        return self._packing.size

    @cached_property
    def _packing(self) -> struct.Struct:
        return struct.Struct(f"<{self.size}{'f' if self.dtype == 'float32' else 'B'}")

    def read(self, state: Any) -> bytes:
        """Packs a state that comes in its own form, or as a flat list."""
        if type(state) is list:
            try:
                packed = self._packing.pack(*state)
                if math.isfinite(sum(state)) and not self.by_fields:
                    return packed
            except (struct.error, OverflowError):
                pass
        elif type(state) is np.ndarray and state.ndim == 1 and self.layout is None:
            return self.read(state.tolist())
        if self.layout:
            return self.layout.pack(state)
        numbers = Box(self.shape).flatten(state)
        if self.dtype == "uint8" and numbers.dtype != np.uint8:
            outside = numbers[(numbers < 0) | (numbers > 255) | (numbers % 1 != 0)]
            if outside.size:
                raise Invalid(f"pixels are whole numbers from 0 to 255, got {outside[0]}")
        return numbers.astype(self.dtype, copy=False).tobytes()

    def read_all(self, states: Any) -> bytes | None:
        """Many flat states, packed end to end. None if they need reading one by one."""
        try:
            if self.dtype == "float32" and set(map(len, states)) == {self.size}:
                numbers: list[float] = reduce(iadd, states, [])
                packed = struct.pack(f"<{len(numbers)}f", *numbers)
                if np.isfinite(np.frombuffer(packed, np.float32)).all():
                    return packed
        except (TypeError, OverflowError, struct.error):
            pass
        return None

    def written(self, state: bytes) -> Any:
        """A checked state as an object if it can be one, and otherwise as flat numbers."""
        if isinstance(self.layout, Fields):
            with suppress(Invalid):
                named = self.layout.unpack(iter(self._packing.unpack(state)))
                if self.by_fields or self.layout.pack(named) == state:
                    return named
        return np.frombuffer(state, self.dtype)

    def stack(self, states: Sequence[bytes]) -> NDArray[Any]:
        """Checked states as the rows of a read-only array."""
        return np.frombuffer(b"".join(states), self.dtype).reshape(-1, self.size)

    def bin_key(self, state: bytes) -> str:
        """The table row that a checked state falls in."""
        indices = map(bisect_right, self.bins or (), self._packing.unpack(state))
        return f"[{','.join(map(str, indices))}]"

    def fields_key(self, state: bytes) -> str:
        return self._fields_key(self._packing.unpack(state))

    @cached_property
    def _fields_key(self) -> Callable[[Sequence[float]], str]:
        return key_function(self.layout or Box(self.shape))


StateSpace = DiscreteStates | VectorStates


def row_key(states: StateSpace) -> Callable[[State], str] | None:
    """What turns a checked state into a table's key, or None where it already is one."""
    if not isinstance(states, VectorStates):
        return None
    return states.fields_key if states.by_fields else states.bin_key


def has_rows(states: StateSpace) -> bool:
    """Whether states come back exactly, as a table's rows do."""
    return not isinstance(states, VectorStates) or bool(states.bins) or states.by_fields


class Actions(msgspec.Struct, frozen=True, omit_defaults=True):
    """How many actions there are, and their names if they have any."""

    count: Annotated[int, msgspec.Meta(ge=1, le=limits.ACTIONS)]
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None and not len(set(self.names)) == len(self.names) == self.count:
            twice = next((name for name, times in Counter(self.names).items() if times > 1), None)
            raise Invalid(
                f"{twice!r} names two actions" if twice else f"expected {self.count} names"
            )

    @classmethod
    def of(cls, actions: Any) -> "Actions":
        """From a count or a list of names."""
        if isinstance(actions, list) and all(type(name) is str and name for name in actions):
            count, names = len(actions), tuple(actions)
        elif type(actions) in (int, float) and actions % 1 == 0:
            count, names = int(actions), None
        else:
            raise Invalid(f"expected a count or a list of names, got {shown(actions)}")
        if not 1 <= count <= limits.ACTIONS:
            raise Invalid(f"expected 1 to {limits.ACTIONS:,} actions, got {count}")
        return cls(count, names)

    @property
    def labels(self) -> tuple[str, ...]:
        """An action with no name goes by its number."""
        return self.names or tuple(map(str, range(self.count)))

    def written(self) -> int | list[str]:
        """The form that `of` reads."""
        return self.count if self.names is None else list(self.names)

    def read(self, action: Any) -> int:
        """An action's index, from its index or its name."""
        if type(action) in (int, float) and 0 <= action < self.count and action % 1 == 0:
            return int(action)
        if type(action) is str and self.names is not None:
            if action in self.names:
                return self.names.index(action)
            raise Invalid(unknown_name("action", action, self.names))
        raise Invalid(f"expected a whole number from 0 to {self.count - 1}, got {shown(action)}")

    def read_mask(self, mask: Any) -> Mask:
        """Which actions are legal, from booleans or from 0 and 1."""
        if type(mask) is not list:
            raise Invalid(f"expected a list with one flag per action, got {shown(mask)}")
        if len(mask) != self.count:
            raise Invalid(f"expected {self.count} flags, one per action, got {len(mask)}")
        if mask.count(0) + mask.count(1) != self.count:
            raise Invalid(f"expected only true and false, or 1 and 0, got {shown(mask)}")
        return list(map(bool, mask))

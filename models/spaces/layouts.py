"""How a structured state, such as an object of lists, becomes one row of 32-bit numbers.

Each layout can `pack` a value, `unpack` it again from an iterator of its numbers, and name the
`columns` that those fill.
"""

import math
import struct
from array import array
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, product
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import Invalid, shown, unknown_name

Positive = Annotated[int, msgspec.Meta(ge=1)]
# The names and indices that lead to a part of a state.
Path = tuple[str | int, ...]
Numbers = Iterator[float]

_pack_number = struct.Struct("<f").pack
_ZERO, _ONE = _pack_number(0), _pack_number(1)
# 32 bits hold every whole number up to here.
EXACT_INTEGERS = 2**24


class Column(NamedTuple):
    """One number of a packed state. That of a choice is 1 where the part has that value."""

    path: Path
    choice: str | int | None = None

    def __str__(self) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)
        return "".join(steps).removeprefix(".") + f"={self.choice}" * (self.choice is not None)


class _Layout(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    pass


class Box(_Layout, frozen=True, tag="box"):
    """Numbers in this shape, or flat."""

    shape: tuple[Positive, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def flatten(self, value: Any) -> NDArray[Any]:
        size = self.size
        try:
            numbers = np.asarray(value)
        except ValueError:
            raise Invalid(f"expected {size} numbers, got lists of unequal length") from None
        if numbers.dtype.kind not in "biuf":
            raise Invalid(f"expected {size} numbers, got {shown(value)}")
        if numbers.size != size:
            raise Invalid(f"expected {size} numbers, got {numbers.size}")
        if numbers.ndim > 1 and numbers.shape != self.shape:
            shapes = list(self.shape), list(numbers.shape)
            raise Invalid("expected the shape {} or a flat list, got {}".format(*shapes))
        numbers = numbers.ravel()
        if numbers.dtype.kind == "f" and not (top := abs(numbers).max()) <= limits.FLOAT32_MAX:
            raise Invalid(f"{top} is not a finite 32-bit number")
        return numbers

    def pack(self, value: Any) -> bytes:
        return self.flatten(value).astype("<f4", copy=False).tobytes()

    def unpack(self, numbers: Numbers) -> Any:
        return np.reshape(list(map(_shortest, islice(numbers, self.size))), self.shape).tolist()

    def columns(self, path: Path = ()) -> list[Column]:
        return [Column(path + index) for index in product(*map(range, self.shape))]


class Scalar(_Layout, frozen=True, tag="scalar"):
    """A real number, a whole number, or true or false."""

    kind: Literal["number", "integer", "flag"]
    # A table takes values alike that are in one of so many equal bins, from low to high.
    low: float | None = None
    high: float | None = None
    bins: Annotated[int, msgspec.Meta(ge=1, le=limits.CHOICES)] | None = None

    @property
    def size(self) -> int:
        return 1

    @cached_property
    def edges(self) -> list[float] | None:
        """In 32 bits, as states are, so that a value on an edge is in the bin above it."""
        if self.low is None or self.high is None or self.bins is None:
            return None
        return list(array("f", np.linspace(self.low, self.high, self.bins + 1)[1:-1]))

    def pack(self, value: Any) -> bytes:
        given, kind = type(value), self.kind
        if kind == "flag":
            if given is bool or (given in (int, float) and value in (0, 1)):
                return _ONE if value else _ZERO
        elif given is float or given is int:
            if kind == "number" and abs(value) <= limits.FLOAT32_MAX:
                return _pack_number(value)
            if abs(value) <= EXACT_INTEGERS and not value % 1:
                return _pack_number(value)
        if isinstance(value, (np.generic, np.ndarray)) and value.size == 1:
            return self.pack(value.item())
        raise Invalid(f"expected {_EXPECTED[kind]}, got {shown(value)}")

    def unpack(self, numbers: Numbers) -> Any:
        number = next(numbers)
        if self.kind == "flag":
            return bool(number)
        return int(number) if self.kind == "integer" else _shortest(number)

    def columns(self, path: Path = ()) -> list[Column]:
        return [Column(path)]


_EXPECTED = {
    "number": "a finite 32-bit number",
    "integer": f"a whole number within ±{EXACT_INTEGERS:,}",
    "flag": "true or false",
}


class OneOf(_Layout, frozen=True, tag="one_of"):
    """One of the `names`, or of `count` integers from `start`. It becomes a one among zeros."""

    count: Positive
    start: int = 0
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None and not len(set(self.names)) == len(self.names) == self.count:
            raise Invalid(f"expected {self.count} different names")

    @property
    def size(self) -> int:
        return self.count

    @property
    def choices(self) -> tuple[str, ...] | range:
        return self.names or range(self.start, self.start + self.count)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names or ())}

    def pack(self, value: Any) -> bytes:
        if type(value) is not str or (place := self._places.get(value)) is None:
            place = self._place_of(value)
        return _ZERO * place + _ONE + _ZERO * (self.count - 1 - place)

    def _place_of(self, value: Any) -> int:
        if self.names and isinstance(value, str):
            raise Invalid(unknown_name("choice", value, self.names))
        if self.names:
            raise Invalid(f"expected one of {', '.join(self.names[:30])}, got {shown(value)}")
        if isinstance(value, (np.generic, np.ndarray)):
            value = value.tolist()
        last = self.start + self.count - 1
        if not isinstance(value, (int, float)) or value % 1 or not self.start <= value <= last:
            raise Invalid(
                f"expected a whole number from {self.start} to {last}, got {shown(value)}"
            )
        return int(value) - self.start

    def unpack(self, numbers: Numbers) -> Any:
        hot = list(islice(numbers, self.count))
        return self.choices[hot.index(max(hot))]

    def columns(self, path: Path = ()) -> list[Column]:
        return [Column(path, choice) for choice in self.choices]


class Grid(_Layout, frozen=True, tag="grid"):
    """Items of one layout, in lists of this shape or in one flat list."""

    shape: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1)]
    item: "Layout"

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape) * self.item.size

    @cached_property
    def _row(self) -> "Layout":
        return Grid(self.shape[1:], self.item) if self.shape[1:] else self.item

    def pack(self, value: Any) -> bytes:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        listed = isinstance(value, (list, tuple))
        if listed and len(value) == math.prod(self.shape) and not isinstance(value[0], list):
            part = self.item
        elif listed and len(value) == self.shape[0]:
            part = self._row
        else:
            got = f"a list of {len(value)}" if listed else shown(value)
            raise Invalid(f"expected a list of {self.shape[0]}, got {got}")
        try:
            return b"".join(map(part.pack, value))
        except Invalid:
            return b"".join([_part(part, item, f"[{at}]") for at, item in enumerate(value)])

    def unpack(self, numbers: Numbers) -> Any:
        return [self._row.unpack(numbers) for _ in range(self.shape[0])]

    def columns(self, path: Path = ()) -> list[Column]:
        indices = product(*map(range, self.shape))
        return [column for index in indices for column in self.item.columns(path + index)]


class Items(_Layout, frozen=True, tag="items"):
    """A list whose items each have their own layout."""

    items: tuple["Layout", ...]

    @property
    def size(self) -> int:
        return sum(item.size for item in self.items)

    def pack(self, value: Any) -> bytes:
        if isinstance(value, np.ndarray):
            value = list(value) if value.ndim else None
        if not isinstance(value, (list, tuple)) or len(value) != len(self.items):
            raise Invalid(f"expected a list of {len(self.items)} items, got {shown(value)}")
        parts = enumerate(zip(self.items, value, strict=True))
        return b"".join([_part(layout, item, f"[{at}]") for at, (layout, item) in parts])

    def unpack(self, numbers: Numbers) -> Any:
        return [item.unpack(numbers) for item in self.items]

    def columns(self, path: Path = ()) -> list[Column]:
        return [one for at, item in enumerate(self.items) for one in item.columns((*path, at))]


class Fields(_Layout, frozen=True, tag="fields"):
    """An object, whose fields are laid out in this order. One with a default may be left out."""

    fields: dict[str, "Layout"]
    defaults: dict[str, Any] = {}

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.fields.values())

    @cached_property
    def _packers(self) -> list[tuple[str, Callable[[Any], bytes]]]:
        return [(name, part.pack) for name, part in self.fields.items()]

    def pack(self, value: Any) -> bytes:
        if not isinstance(value, dict):
            names = ", ".join(islice(self.fields, 30))
            raise Invalid(f"expected an object with {names}, got {shown(value)}")
        whole = self.defaults | value if self.defaults else value
        try:
            if len(whole) == len(self.fields):
                return b"".join([pack(whole[name]) for name, pack in self._packers])
        except (Invalid, KeyError):
            pass
        for name in value:
            if name not in self.fields:
                raise Invalid(unknown_name("field", str(name), self.fields), str(name)[:100])
        whole = self.defaults | {name: one for name, one in value.items() if one is not None}
        for name in self.fields:
            if name not in whole:
                raise Invalid("this field is required", name)
        return b"".join([_part(part, whole[name], name) for name, part in self.fields.items()])

    def unpack(self, numbers: Numbers) -> Any:
        return {name: part.unpack(numbers) for name, part in self.fields.items()}

    def columns(self, path: Path = ()) -> list[Column]:
        return [one for name, part in self.fields.items() for one in part.columns((*path, name))]


Layout = Box | Scalar | OneOf | Grid | Items | Fields


def _part(layout: Layout, value: Any, place: str) -> bytes:
    try:
        return layout.pack(value)
    except Invalid as error:
        raise error.within(place) from None


def _shortest(number: float) -> float:
    """0.4, and not the 0.4000000059604645 that 32 bits make of it."""
    return number if number.is_integer() else float(str(np.float32(number)))

"""How a structured state, such as an object of lists, becomes one row of numbers."""

import math
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..errors import Invalid, shown

Positive = Annotated[int, msgspec.Meta(ge=1)]


class Box(msgspec.Struct, frozen=True, tag="box"):
    """Numbers in this shape, or flat."""

    shape: tuple[Positive, ...]

    def flatten(self, value: Any) -> NDArray[Any]:
        size = math.prod(self.shape)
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


class OneOf(msgspec.Struct, frozen=True, tag="one_of"):
    """One of `count` integers from `start`, which becomes a one among zeros."""

    count: Positive
    start: int = 0

    def flatten(self, value: Any) -> NDArray[Any]:
        if isinstance(value, (np.generic, np.ndarray)):
            value = value.tolist()
        last = self.start + self.count - 1
        if not isinstance(value, (int, float)) or value % 1 or not self.start <= value <= last:
            raise Invalid(
                f"expected a whole number from {self.start} to {last}, got {shown(value)}"
            )
        numbers = np.zeros(self.count, np.float32)
        numbers[int(value) - self.start] = 1
        return numbers


class Items(msgspec.Struct, frozen=True, tag="items"):
    """A list whose items each have their own layout."""

    items: tuple["Layout", ...]

    def flatten(self, value: Any) -> NDArray[Any]:
        if isinstance(value, np.ndarray):
            value = list(value) if value.ndim else None
        if not isinstance(value, (list, tuple)) or len(value) != len(self.items):
            raise Invalid(f"expected a list of {len(self.items)} items, got {shown(value)}")
        parts = enumerate(zip(self.items, value, strict=True))
        return np.concatenate([_part(layout, item, f"[{at}]") for at, (layout, item) in parts])


class Fields(msgspec.Struct, frozen=True, tag="fields"):
    """An object, whose fields are laid out in this order."""

    fields: dict[str, "Layout"]

    def flatten(self, value: Any) -> NDArray[Any]:
        if not isinstance(value, dict) or value.keys() != self.fields.keys():
            raise Invalid(f"expected an object with {', '.join(self.fields)}, got {shown(value)}")
        return np.concatenate(
            [_part(part, value[name], name) for name, part in self.fields.items()]
        )


Layout = Box | OneOf | Items | Fields


def _part(layout: Layout, value: Any, place: str) -> NDArray[Any]:
    try:
        return layout.flatten(value)
    except Invalid as error:
        raise error.within(place) from None

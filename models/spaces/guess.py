"""Working out named fields from examples of the objects that a game sends."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from .. import limits
from ..errors import Invalid, refuse_alike, shown
from .fields import plainest, read_fields
from .layouts import EXACT_INTEGERS, Fields

_BINS = 8
# A table takes whole numbers as they are up to so many different ones, and beyond that in bins.
_MOST_INTEGERS = 100


def guess_fields(states: Sequence[Any], tabular: bool) -> Fields:
    return read_fields(_fields(states, tabular, 0))


def _fields(objects: Sequence[Any], tabular: bool, depth: int) -> dict[str, Any]:
    """A field that some lack gets a default, as after growth."""
    for odd in (one for one in objects if type(one) is not dict):
        raise Invalid(f"some are objects, and one is {shown(odd)}")
    if depth >= limits.FIELD_DEPTH:
        raise Invalid(f"fields may be nested {limits.FIELD_DEPTH} deep at most")
    values: dict[str, list[Any]] = {}
    for one in objects:
        for name, value in one.items():
            if value is not None:
                values.setdefault(name, []).append(value)
    fields = {}
    for name, seen in values.items():
        try:
            fields[name] = form = _form(seen, tabular, depth)
        except Invalid as error:
            raise error.within(name[:100]) from None
        if len(seen) < len(objects):
            form["default"] = plainest(read_fields({name: form}).fields[name])
    return fields


def _form(values: list[Any], tabular: bool, depth: int) -> dict[str, Any]:
    shape = []
    while (kinds := set(map(type, values))) == {list}:
        if len(sides := set(map(len, values))) > 1 or 0 in sides:
            raise Invalid(
                f"its lists have {min(sides)} to {max(sides)} items: give them one length"
            )
        shape.append(sides.pop())
        values = list(chain.from_iterable(values))
    form: dict[str, Any]
    if kinds == {dict}:
        form = {"fields": _fields(values, tabular, depth + 1)}
    elif kinds == {str}:
        form = {"choices": sorted(set(values))}
        # A single letter's case may tell two sides' pieces apart.
        refuse_alike("choice", (name for name in form["choices"] if len(name) > 1))
    elif bool in kinds and kinds <= {bool, int} and set(values) <= {0, 1}:
        form = {"type": "flag"}
    elif kinds <= {int, float}:
        form = _number(np.array(values, float), tabular)
    else:
        unlike = {type(one): one for one in values}.values()
        raise Invalid(f"it holds values of unlike types: {', '.join(map(shown, unlike))}")
    return form | ({"shape": shape} if shape else {})


def _number(values: Any, tabular: bool) -> dict[str, Any]:
    if not tabular:
        return {"type": "number"}
    whole = not (values % 1).any() and abs(values).max() <= EXACT_INTEGERS
    if whole and len(np.unique(values)) <= _MOST_INTEGERS:
        return {"type": "integer"}
    low, high = (float(f"{edge:.3g}") for edge in np.quantile(values, [0.01, 0.99]))
    if low == high:
        low, high = min(values.min(), low - 0.5), max(values.max(), high + 0.5)
    return {"low": float(low), "high": float(high), "bins": _BINS}

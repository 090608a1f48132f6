"""A table's rows as people read them: ranges and names in place of the indices in a key."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import orjson

from ...models.spaces import StateSpace, VectorStates
from ...models.spaces.cells import cell_values
from ...models.spaces.keys import state_of
from ...models.spaces.layouts import Fields, Grid, Layout, OneOf, Scalar
from ..wording import figure


class Reading(NamedTuple):
    label: str
    # A state that falls there, as a game would send it.
    example: Any


_Reader = Callable[[Any], Reading]


def key_reader(states: StateSpace) -> Callable[[str], Reading]:
    if not isinstance(states, VectorStates):
        return lambda key: Reading(key, state_of(key))
    if states.by_fields and states.layout:
        read = _reader(states.layout)
        return lambda key: read(orjson.loads(key))
    bins = [_bins(edges) for edges in states.bins or ()]
    return lambda key: _listed([one[at] for one, at in zip(bins, orjson.loads(key), strict=True)])


def _reader(layout: Layout, nested: bool = False) -> _Reader:
    match layout:
        case Scalar(edges=list(edges)):
            return _bins(edges).__getitem__
        case Scalar("flag"):
            return lambda cell: Reading("yes" if cell else "no", bool(cell))
        case OneOf():
            cells = map(orjson.dumps, cell_values(layout) or ())
            choices = dict(zip(cells, layout.choices, strict=True))
            return lambda cell: Reading(str(choice := choices[orjson.dumps(cell)]), choice)
        case Grid(item=item):
            read = _reader(item, True)
            return lambda cells: _listed([read(cell) for cell in cells])
        case Fields(fields):
            readers = {name: _reader(part, True) for name, part in fields.items()}
            return lambda cells: _named({n: read(cells[n]) for n, read in readers.items()}, nested)
    return lambda cell: Reading(str(cell), cell)


def _bins(edges: Sequence[float]) -> list[Reading]:
    """The outer ones take all that is beyond them."""
    if not edges:
        return [Reading("any", 0)]
    reach = (edges[-1] - edges[0]) / max(len(edges) - 1, 1) / 2 or abs(edges[0]) / 2 or 1
    inner = [
        _bin(f"{figure(low)} to {figure(high)}", (low + high) / 2, high - low)
        for low, high in pairwise(edges)
    ]
    below = _bin(f"under {figure(edges[0])}", edges[0] - reach, reach)
    return [below, *inner, _bin(f"{figure(edges[-1])} or more", edges[-1] + reach, reach)]


def _bin(label: str, middle: float, width: float) -> Reading:
    short = float(f"{middle:.4g}")
    return Reading(label, short if abs(short - middle) < width / 4 else middle)


def _listed(parts: Sequence[Reading]) -> Reading:
    return Reading(f"[{', '.join(one.label for one in parts)}]", [one.example for one in parts])


def _named(parts: dict[str, Reading], nested: bool) -> Reading:
    label = ", ".join(f"{name}: {one.label}" for name, one in parts.items())
    return Reading(f"({label})" if nested else label, {n: one.example for n, one in parts.items()})

"""The row that a state of named fields has in a table: the same object, with bins for numbers."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any

import orjson

from .. import limits
from ..errors import Invalid
from .keys import state_key
from .layouts import EXACT_INTEGERS, Fields, Grid, Layout, OneOf, Scalar

# From a state's numbers to what its key has for one part.
_Cell = Callable[[Sequence[float]], Any]


def key_function(layout: Layout) -> Callable[[Sequence[float]], str]:
    """Raises `Invalid` if a table cannot take such states."""
    template, cells, longest = _compiled(layout, 0)
    if len(template) + longest > limits.STATE_TEXT:
        raise Invalid("these states are too large for a table: use a network")
    return lambda numbers: template % tuple([cell(numbers) for cell in cells])


def cell_values(layout: Layout) -> list[Any] | None:
    """All that a key can have for this part, if that is a short list."""
    if isinstance(layout, OneOf):
        return [orjson.loads(text) for text in _texts(layout)]
    if isinstance(layout, Scalar) and (layout.bins or layout.kind == "flag"):
        return list(range(layout.bins or 2))
    return None


def _compiled(layout: Layout, at: int) -> tuple[str, list[_Cell], int]:
    """For the numbers from `at` on: a format, its arguments, and how long those can be."""
    match layout:
        case Scalar(edges=list(edges)):
            return "%d", [lambda numbers: bisect_right(edges, numbers[at])], len(str(len(edges)))
        case Scalar(kind) if kind != "number":
            return "%d", [itemgetter(at)], 1 if kind == "flag" else len(str(-EXACT_INTEGERS))
        case OneOf():
            texts = _texts(layout)
            return "%s", [lambda numbers: texts[numbers.index(1, at) - at]], max(map(len, texts))
        case Grid(item=item):
            starts = range(at, at + layout.size, item.size)[: limits.STATE_TEXT]
            return _joined("[%s]", [_compiled(item, start) for start in starts])
        case Fields(fields):
            places = accumulate((part.size for part in fields.values()), initial=at)
            start_of = dict(zip(fields, places, strict=False))
            return _joined("{%s}", [_named(n, fields[n], start_of[n]) for n in sorted(fields)])
    raise Invalid(
        'a table needs bins for a real number, as in {"low": 0, "high": 1, "bins": 5}; '
        'for a whole number, say "integer"'
    )


def _named(name: str, part: Layout, at: int) -> tuple[str, list[_Cell], int]:
    try:
        template, cells, longest = _compiled(part, at)
    except Invalid as error:
        raise error.within(name) from None
    return f"{orjson.dumps(name).decode().replace('%', '%%')}:{template}", cells, longest


def _joined(around: str, parts: list[tuple[str, list[_Cell], int]]) -> tuple[str, list[_Cell], int]:
    templates, cells, longest = zip(*parts, strict=True)
    return around % ",".join(templates), [one for some in cells for one in some], sum(longest)


def _texts(choice: OneOf) -> list[str]:
    return [state_key([name])[1:-1] for name in choice.choices]

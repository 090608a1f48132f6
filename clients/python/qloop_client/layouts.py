"""Reading a structured state as the service does: as a row of numbers, or as its cells' key."""

import math
import reprlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import accumulate, chain
from typing import Any

import orjson

from .errors import Refused
from .states import key_of

Json = dict[str, Any]
# It adds a value's numbers to a list.
_Read = Callable[[Any, list[float]], None]

_FLOAT32_MAX, _EXACT_INTEGERS = 3.4028234663852886e38, 2**24
_EXPECTED = {
    "number": "a finite 32-bit number",
    "integer": f"a whole number within ±{_EXACT_INTEGERS:,}",
    "flag": "true or false",
}


class _Misfit(Exception):
    """Its `path` grows on the way out, so that a state that fits pays nothing for one."""

    def __init__(self, cause: str, path: str = "") -> None:
        self.cause, self.path = cause, path


class Layout:
    def __init__(self, numbers: Json, earlier_sizes: Iterable[int]) -> None:
        # While this is set, what a later build may have added is passed over, and named to it.
        self.on_unknown: Callable[[str], None] | None = None
        self.size: int = numbers["size"]
        self._takes_flat = not numbers.get("by_fields")
        self._is_plain = "size" in numbers["layout"]
        self._earlier_sizes = set(earlier_sizes)
        self._read = self._reader(numbers["layout"])

    def numbers_of(self, state: Any) -> list[float]:
        """From a state as JSON gives it."""
        if self._takes_flat and type(state) is list and _are_numbers(state):
            if (lacking := self.size - len(state)) == 0:
                return state
            if self._is_plain and len(state) in self._earlier_sizes:
                return state + [0.0] * lacking
            if self._is_plain and lacking < 0 and self.on_unknown:
                self.on_unknown(f"a state's numbers after the first {self.size}")
                return state[: self.size]
        numbers: list[float] = []
        try:
            self._read(state, numbers)
        except _Misfit as misfit:
            raise Refused(f"state{misfit.path}: {misfit.cause}") from None
        return numbers

    def _reader(self, node: Json) -> _Read:
        if "scalar" in node:
            return _scalar(node["scalar"])
        if "choices" in node:
            return self._choice(node["choices"])
        if "one_of" in node:
            return _one_of(range(node["start"], node["start"] + node["one_of"]))
        if "item" in node:
            return _grid(node["shape"], self._reader(node["item"]))
        if "parts" not in node:
            return _box(node["size"])
        parts = {name: self._reader(part) for name, part in node["parts"]}
        if 0 in parts:
            return _items(list(parts.values()))
        return self._fields(parts, node.get("defaults", {}))

    def _choice(self, names: list[str]) -> _Read:
        places, zeros = {name: at for at, name in enumerate(names)}, [0.0] * len(names)

        def read(value: Any, numbers: list[float]) -> None:
            if type(value) is not str:
                raise _expected(f"one of {', '.join(names[:30])}", value)
            if (place := places.get(value)) is None:
                self._pass_over("choice", value, names)
            numbers += zeros
            numbers[(place or 0) - len(zeros)] = 1.0

        return read

    def _fields(self, parts: dict[str, _Read], defaults: Json) -> _Read:
        def read(value: Any, numbers: list[float]) -> None:
            if type(value) is not dict:
                raise _expected(f"an object with {', '.join(list(parts)[:30])}", value)
            for name in () if value.keys() <= parts.keys() else value:
                if name not in parts:
                    self._pass_over("field", name, parts, f".{name[:100]}")
            try:
                for name, read_part in parts.items():
                    if (part := value.get(name)) is None and (part := defaults.get(name)) is None:
                        raise _Misfit("this field is required")
                    read_part(part, numbers)
            except _Misfit as misfit:
                raise _Misfit(misfit.cause, f".{name}{misfit.path}") from None

        return read

    def _pass_over(self, what: str, name: str, known: Iterable[str], path: str = "") -> None:
        if on_unknown := self.on_unknown:
            on_unknown(f"the {what} {name!r}")
            return
        names = {one.lower(): one for one in known}
        advice = f"expected one of {', '.join(list(known)[:30])}"
        for nearest in get_close_matches(name[:100].lower(), names, n=1):
            advice = f"did you mean {names[nearest]!r}?"
        raise _Misfit(f"unknown {what} {reprlib.repr(name)}; {advice}", path)


def _expected(what: str, value: Any) -> _Misfit:
    return _Misfit(f"expected {what}, got {'null' if value is None else reprlib.repr(value)}")


def _are_numbers(values: list[Any]) -> bool:
    try:
        return math.hypot(*values) <= _FLOAT32_MAX or max(map(abs, values)) <= _FLOAT32_MAX
    except TypeError:
        return False


def _scalar(kind: str) -> _Read:
    is_flag, is_real = kind == "flag", kind == "number"
    most = _FLOAT32_MAX if is_real else _EXACT_INTEGERS

    def read(value: Any, numbers: list[float]) -> None:
        if is_flag:
            fits = value in (0, 1)
        else:
            fits = type(value) in (float, int) and abs(value) <= most and (is_real or not value % 1)
        if not fits:
            raise _expected(_EXPECTED[kind], value)
        numbers.append(value)

    return read


def _one_of(choices: range) -> _Read:
    def read(value: Any, numbers: list[float]) -> None:
        if value not in choices:
            raise _expected(f"a whole number from {choices[0]} to {choices[-1]}", value)
        numbers += [float(value == one) for one in choices]

    return read


def _box(size: int) -> _Read:
    def read(value: Any, numbers: list[float]) -> None:
        flat = [value]
        while flat and all(type(row) is list for row in flat):
            flat = list(chain.from_iterable(flat))
        if len(flat) != size or not _are_numbers(flat):
            raise _expected(f"{size} numbers", value)
        numbers += flat

    return read


def _items(parts: list[_Read]) -> _Read:
    def read(value: Any, numbers: list[float]) -> None:
        if type(value) is not list or len(value) != len(parts):
            raise _expected(f"a list of {len(parts)}", value)
        try:
            for at, read_part in enumerate(parts):
                read_part(value[at], numbers)
        except _Misfit as misfit:
            raise _Misfit(misfit.cause, f"[{at}]{misfit.path}") from None

    return read


def _grid(shape: list[int], item: _Read) -> _Read:
    count = math.prod(shape)
    flat = _items([item] * count)
    if len(shape) == 1:
        return flat
    nested = _items([_grid(shape[1:], item)] * shape[0])

    def read(value: Any, numbers: list[float]) -> None:
        is_flat = type(value) is list and len(value) == count and type(value[0]) is not list
        (flat if is_flat else nested)(value, numbers)

    return read


def size_of(node: Json) -> int:
    if "item" in node:
        return int(math.prod(node["shape"]) * size_of(node["item"]))
    if "parts" in node:
        return sum(size_of(part) for _, part in node["parts"])
    return len(node.get("choices", ())) or node.get("one_of") or node.get("size", 1)


def cell_key(node: Json, at: int = 0) -> Callable[[Sequence[float]], str]:
    """From a state's 32-bit numbers to its key in a table of fields, for the part from `at` on."""
    if "scalar" in node:
        if (edges := node["edges"]) is None:
            return lambda numbers: str(int(numbers[at]))
        return lambda numbers: str(bisect_right(edges, numbers[at]))
    if "item" in node:
        starts = range(at, at + size_of(node), size_of(node["item"]))
        items = [cell_key(node["item"], start) for start in starts]
        return lambda numbers: f"[{','.join([cell(numbers) for cell in items])}]"
    if "parts" in node:
        places = accumulate((size_of(part) for _, part in node["parts"]), initial=at)
        cells = {n: cell_key(part, p) for (n, part), p in zip(node["parts"], places, strict=False)}
        named = [(orjson.dumps(name).decode() + ":", cells[name]) for name in sorted(cells)]
        return lambda numbers: f"{{{','.join([name + cell(numbers) for name, cell in named])}}}"
    choices = node.get("choices") or range(node["start"], node["start"] + node["one_of"])
    texts = [key_of([choice])[1:-1] for choice in choices]
    return lambda numbers: texts[numbers.index(1, at) - at]

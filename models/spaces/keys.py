"""The identity of a table's state: one key for every way of writing it.

A key is the state's own text, or compact JSON for a list or an object. A key is its own key, so
files, the log and requests all go through `state_key`.
"""

import re
from collections.abc import Iterable
from itertools import filterfalse
from typing import Any

import numpy as np
import orjson

from .. import limits
from ..errors import Invalid, shown

_EXACT_FLOATS = 2**53
_INTEGERS = range(-(2**63), 2**64)
_INTEGER = r"(?:0|-?[1-9][0-9]*)"
_WHOLE_NUMBER = re.compile(rf"({_INTEGER})(?:\.0)?")
_SHORT_INTEGER = r"(?:0|-?[1-9][0-9]{0,17})"
_PLAIN_LIST = re.compile(rf"\[{_SHORT_INTEGER}(?:,{_SHORT_INTEGER})*\]")
_USUAL_KEY = re.compile(rf"{_SHORT_INTEGER}|{_PLAIN_LIST.pattern}|[A-Za-z].{{0,999}}")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<json>"(?:[^"\\]|\\.)*+"|true|false|null|[\[\]{}:]|,(?!\s*\)))
      | '(?P<quoted>[^'\\]*)'
      | (?P<number>-?[0-9][0-9.]*)
      | np\.[a-z]+[0-9]*\((?P<numpy>-?[0-9][0-9.]*)\)
      | (?:np\.)?(?P<python>True|False|None|\(|\))_?
      | ,
    )""",
    re.VERBOSE,
)
_PYTHON_AS_JSON = {"True": "1", "False": "0", "None": "null", "(": "[", ")": "]"}


def state_key(state: Any) -> str:
    """The key that `2`, `2.0` and `"2"` share, as do `[1, 0]`, `[1.0, false]` and `"(1, 0)"`."""
    if type(state) is int and -_EXACT_FLOATS < state < _EXACT_FLOATS:
        return str(state)
    if state is None:
        raise Invalid("a state cannot be null")
    if type(state) is str and (len(state) > limits.STATE_TEXT or _PLAIN_LIST.fullmatch(state)):
        key = state
    else:
        plain = _plain(state, 0)
        key = plain if type(plain) is str else orjson.dumps(plain).decode()
    if len(key) > limits.STATE_TEXT:
        raise Invalid(f"a table's state may take up to {limits.STATE_TEXT:,} characters")
    return key


def are_keys(states: Iterable[str]) -> bool:
    """Whether each is already its own key. Quick for the usual ones."""
    return all(state_key(state) == state for state in filterfalse(_USUAL_KEY.fullmatch, states))


def in_order(keys: Iterable[str]) -> list[str]:
    """Shorter keys first, which puts integers in counting order."""
    return sorted(sorted(keys), key=len)


def state_of(key: str) -> Any:
    """The plainest JSON value that has this key."""
    plain = _from_text(key, 0)
    return key if type(plain) is int and abs(plain) >= _EXACT_FLOATS else plain


def parts_of(key: str) -> list[Any]:
    """The state as a list, of one item if it is no list itself."""
    return state if isinstance(state := state_of(key), list) else [state]


def _plain(value: Any, depth: int) -> Any:
    """The value in integers, text, null, lists and sorted objects."""
    if depth >= limits.STATE_DEPTH and isinstance(value, (list, tuple, dict)):
        raise Invalid(f"a state may be nested {limits.STATE_DEPTH} deep at most")
    if isinstance(value, str):
        return _from_text(str(value), depth)
    if isinstance(value, (list, tuple)):
        if len(value) > limits.STATE_TEXT:
            raise Invalid(f"a table's state may take up to {limits.STATE_TEXT:,} characters")
        return [
            item if type(item) is int and abs(item) < _EXACT_FLOATS else _plain(item, depth + 1)
            for item in value
        ]
    if isinstance(value, (int, float)):
        return _whole(value)
    if isinstance(value, dict):
        return {str(name): _plain(value[name], depth + 1) for name in sorted(value, key=str)}
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(value.tolist(), depth)
    if value is None:
        return None
    raise Invalid(f"expected an integer, text, or a list or object of those, got {shown(value)}")


def _whole(number: float) -> int:
    if isinstance(number, float) and not number.is_integer():
        raise Invalid(
            f"{number} is not a whole number: a table needs whole numbers or text, so round it, "
            "give the table bins, or use a network"
        )
    if abs(number) > _EXACT_FLOATS if isinstance(number, float) else number not in _INTEGERS:
        raise Invalid(f"{shown(number)} may have been rounded on the way: send it as text")
    return int(number)


def _from_text(text: str, depth: int) -> Any:
    if whole := _WHOLE_NUMBER.fullmatch(text):
        digits = whole[1]
        return int(digits) if len(digits) <= 20 and int(digits) in _INTEGERS else digits
    if text.startswith(("(", "[", "{")) and len(text) <= limits.STATE_TEXT:
        try:
            if written := orjson.loads(_as_json(text)):
                return _plain(written, depth)
        except ValueError:
            pass
    return text


def _as_json(text: str) -> str:
    """Respells a Python or JSON literal. Numbers become text, so that long ones stay exact."""
    pieces, position = [], 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            raise ValueError(text)
        position = token.end()
        if token.lastgroup == "json":
            pieces.append(token["json"])
        elif token.lastgroup == "python":
            pieces.append(_PYTHON_AS_JSON[token["python"]])
        elif token.lastgroup is not None:
            pieces.append(orjson.dumps(token[token.lastgroup]).decode())
    return " ".join(pieces)

"""Reading a state as the service does: as a table's key."""

import re
from typing import Any

import orjson

from .errors import Refused

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0)?")
_TOKEN = re.compile(
    r"""\s*(?:("(?:[^"\\]|\\.)*+"|true|false|null|[\[\]{}:]|,(?!\s*\)))"""
    r"""|'([^'\\]*)'|(-?[0-9][0-9.]*)|np\.[a-z]+[0-9]*\((-?[0-9][0-9.]*)\)"""
    r"""|(?:np\.)?(True|False|None|\(|\))_?|(,))|(.)""",
    re.DOTALL,
)
_AS_JSON = {"True": "1", "False": "0", "None": "null", "(": "[", ")": "]"}


def key_of(state: Any) -> str:
    """From a state as JSON gives it."""
    if type(state) is int:
        return str(state)
    if state is None:
        raise Refused("state: a state cannot be null")
    plain = _plain(state)
    return plain if type(plain) is str else orjson.dumps(plain).decode()


def _plain(value: Any) -> Any:
    if type(value) is list:
        return [item if type(item) is int else _plain(item) for item in value]
    if type(value) is dict:
        return {name: _plain(value[name]) for name in sorted(value)}
    if type(value) is str:
        return _from_text(value)
    if value is not None and value % 1:
        raise Refused(f"state: {value} is not a whole number: round it, or use a network")
    return None if value is None else int(value)


def _from_text(text: str) -> Any:
    """Text that spells a whole number, a list or an object is that value."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1]) if len(text) < 24 and -(2**63) <= int(whole[1]) < 2**64 else whole[1]
    if text.startswith(("(", "[", "{")):
        try:
            if written := orjson.loads(_TOKEN.sub(_respelt, text)):
                return _plain(written)
        except (ValueError, Refused):
            pass
    return text


def _respelt(token: re.Match[str]) -> str:
    found = token[token.lastindex or 0]
    match token.lastindex:
        case 1:
            return f"{found} "
        case 5:
            return f"{_AS_JSON[found]} "
        case 6:
            return ""
        case 7:
            raise ValueError(found)
    return orjson.dumps(found).decode() + " "

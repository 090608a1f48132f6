"""Reading a body as JSON, whatever its sender labelled it, or as lines."""

import codecs
import re
from typing import Any

import orjson

from . import limits
from .replies import Problem

_NOT_FINITE = re.compile(r"-?(?:NaN|Infinity|nan|inf|[0-9.]+[eE]\+?[0-9]{3,}|[0-9]{309,})")
_FIELD = re.compile(r'"(\w{1,40})"\s*:')
# How far before a bad number its field's name is looked for.
_LOOK_BACK = 2**16


def too_large(what: str = "body", limit: int = limits.BODY_BYTES) -> Problem:
    return Problem(413, f"a {what} may have up to {limit:,} bytes")


def read_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        if body.startswith(codecs.BOM_UTF8) and not body.startswith(codecs.BOM_UTF8, 3):
            return read_json(body[3:])
        raise _explained(body, error) from None


def _explained(body: bytes, error: orjson.JSONDecodeError) -> Problem:
    if not body.strip():
        return Problem(400, "the body is empty: expected JSON")
    if body[:3].lower() in (b"%7b", b"%5b"):
        return Problem(400, "the body is URL-encoded; send it raw")
    try:
        text = body.decode()
    except UnicodeDecodeError as broken:
        return _at(body[: broken.start].decode(), f"not valid UTF-8 at byte {broken.start}")
    number = _NOT_FINITE.match(text, error.pos - (text[error.pos - 1 : error.pos] == "-"))
    if number:
        return _at(text[: error.pos], f"{number[0][:20]} is not a finite number")
    advice = "; text and names need double quotes" if '"' not in text and "{" in text else ""
    return Problem(400, f"not valid JSON: {error}{advice}")


def _at(before: str, cause: str) -> Problem:
    """A problem with the field that was last named in the text before it."""
    fields = _FIELD.findall(before[-_LOOK_BACK:])
    if not fields:
        return Problem(400, cause)
    return Problem(400, f"{fields[-1]}: {cause}", field=fields[-1])


class Lines:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that the chunk completes, with None for one that is past the size limit."""
        *complete, rest = chunk.split(b"\n")
        lines: list[bytes | None] = [*complete]
        if complete:
            self._keep(complete[0])
            lines[0] = b"".join(self._unfinished) if self._size <= limits.LINE_BYTES else None
            self._unfinished, self._size = [], 0
        self._keep(rest)
        return lines

    def finish(self) -> list[bytes | None]:
        """The last line, if no newline ended it."""
        return self.feed(b"\n") if self._size else []

    def _keep(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size <= limits.LINE_BYTES:
            self._unfinished.append(piece)
        else:
            self._unfinished.clear()

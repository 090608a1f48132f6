"""Replies, and the refusals that become RFC 9457 problem documents."""

from collections.abc import Sequence
from typing import Any

import msgspec
import orjson

from ...models.errors import shown

JSON = "application/json"
NDJSON = "application/x-ndjson"
PROBLEM_JSON = "application/problem+json"
_ENCODING = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE


class Reply(msgspec.Struct, gc=False):
    body: dict[str, Any]
    status: int = 200
    headers: Sequence[tuple[str, str]] = ()

    def encoded(self) -> bytes:
        return orjson.dumps(self.body, option=_ENCODING)

    @property
    def content_type(self) -> str:
        return JSON if self.status < 400 else PROBLEM_JSON


class Problem(Exception):
    """A request that is turned away. `extra` becomes further members of the document."""

    def __init__(self, status: int, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.extra = extra


def no_policy(name: str) -> Problem:
    return Problem(404, f"there is no policy named {shown(name)}")

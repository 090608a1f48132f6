"""Replies, and errors as RFC 9457 problem documents."""

import logging
import math
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec
import orjson

from ...models.errors import Invalid, shown
from ...models.networks.local_modules import MissingModule

logger = logging.getLogger(__name__)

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


def problem_reply(error: Exception) -> Reply:
    """The one place where an error becomes a reply."""
    if isinstance(error, (Invalid, Problem)):
        # A failed future and its traceback hold each other, and with them the whole request.
        for link in filter(None, (error, error.__context__)):
            link.__traceback__ = None
    if isinstance(error, Invalid):
        error = Problem(422, str(error), **({"field": error.field} if error.field else {}))
    elif isinstance(error, MissingModule):
        error = Problem(503, str(error))
    elif not isinstance(error, Problem):
        logger.error("a request failed", exc_info=error)
        error = Problem(500, "qloop failed on this request; its log has the cause")
    title = HTTPStatus(error.status).phrase
    body = {"type": "about:blank", "title": title, "status": error.status, "detail": str(error)}
    wait = math.ceil(error.extra.get("retry_after", 1))
    headers = [("Retry-After", str(wait))] if error.status in (429, 503) else []
    if error.status == 401:
        headers.append(("WWW-Authenticate", "Bearer"))
    return Reply(body | error.extra, error.status, headers)

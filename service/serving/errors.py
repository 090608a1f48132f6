"""The reply that each error becomes, and the latest input that was refused."""

import logging
import math
import os
import time
from collections import deque
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec

from ...models.errors import Invalid
from ...models.networks.local_modules import MissingModule
from ..api.replies import Problem, Reply
from ..store.errors import Unavailable
from ..store.log import Behind, Gone

logger = logging.getLogger(__name__)

_KEPT = 200
_SHOWN = 20
# A flood of bad input must not become a flood of writes.
_PER_SECOND = 20


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case Invalid():
            return Problem(422, str(error), **({"field": error.field} if error.field else {}))
        case Gone():
            return Problem(404, "the policy has just been deleted")
        case Behind():
            return Problem(429, "nothing was stored: the learner is too far behind")
        case Unavailable():
            return Problem(503, f"the store is unavailable: {error}")
        case MissingModule():
            return Problem(503, str(error))
    logger.error("a request failed", exc_info=error)
    return Problem(500, "qloop failed on this request; its log has the cause")


def problem_reply(error: Exception, more: dict[str, Any] | None = None) -> Reply:
    """`more` is what the operation has to tell in spite of the error."""
    problem = as_problem(error)
    # A failed future and its traceback hold each other, and with them the whole request.
    for link in filter(None, (error, error.__context__)):
        link.__traceback__ = None
    status, title = problem.status, HTTPStatus(problem.status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": str(problem)}
    wait = math.ceil(problem.extra.get("retry_after", 1))
    headers = [("Retry-After", str(wait))] if status in (429, 503) else []
    if status == 401:
        headers.append(("WWW-Authenticate", "Bearer"))
    return Reply(body | problem.extra | (more or {}), status, headers)


class Rejection(msgspec.Struct, frozen=True):
    policy: int
    time: float
    sender: str
    detail: str


class Rejections:
    """Shared among a service's workers through files."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._latest: deque[Rejection] = deque(maxlen=_KEPT)

    def note(self, policy: int, sender: str, detail: str) -> None:
        now, latest = time.time(), self._latest
        if len(latest) >= _PER_SECOND and now - latest[-_PER_SECOND].time < 1:
            return
        latest.append(Rejection(policy, now, sender, detail[:500]))
        if self._folder is not None:
            file = self._folder / f"{os.getpid()}.rejected"
            with suppress(OSError):
                file.write_bytes(msgspec.json.encode(list(latest)))

    def latest(self, policy: int) -> list[dict[str, Any]]:
        found = set(self._latest.copy())
        for file in self._folder.glob("*.rejected") if self._folder else ():
            with suppress(OSError, msgspec.DecodeError):  # it is being written
                found.update(msgspec.json.decode(file.read_bytes(), type=list[Rejection]))
        newest = sorted((one for one in found if one.policy == policy), key=lambda one: -one.time)
        return [
            {"time": one.time, "sender": one.sender, "detail": one.detail}
            for one in newest[:_SHOWN]
        ]

"""The reply that each error becomes, and the latest input that was refused."""

import logging
import math
import time
from collections import defaultdict, deque
from http import HTTPStatus
from pathlib import Path
from typing import Any

import msgspec

from ...models.errors import Invalid
from ...models.networks.local_modules import MissingModule
from ..api.replies import Problem, Reply
from ..store.errors import Unavailable
from ..store.log import Behind, Gone
from .notes import SharedNotes

logger = logging.getLogger(__name__)

_KEPT = 200
# The `Qloop-Sender` of the dashboard, where an operator is told of a slip on the spot.
_DASHBOARD = "qloop-dashboard"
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
    def __init__(self, folder: Path | None) -> None:
        self._notes = SharedNotes(folder, Rejection)
        self._latest: deque[Rejection] = deque(maxlen=_KEPT)

    def note(self, policy: int, sender: str, detail: str) -> None:
        now, latest = time.time(), self._latest
        floods = len(latest) >= _PER_SECOND and now - latest[-_PER_SECOND].time < 1
        if not floods and sender.rpartition("/")[2] != _DASHBOARD:
            latest.append(Rejection(policy, now, sender, detail[:500]))
            self._notes.share(latest.copy())

    def by_policy(self) -> defaultdict[int, list[Rejection]]:
        """Those of all this host's workers, newest first."""
        found = defaultdict[int, list[Rejection]](list)
        for one in sorted({*self._latest.copy(), *self._notes.shared()}, key=lambda one: -one.time):
            found[one.policy].append(one)
        return found

"""Everything that operations work with, once per serving process."""

import logging
import re
from collections.abc import Sequence
from random import Random
from time import perf_counter

from ..api.access import ACT, ADMIN
from ..api.calls import Call, Head
from ..api.origins import cors_headers
from ..api.replies import Problem, Reply, no_policy
from ..settings import Settings
from ..store.database import Store
from .appender import Appender
from .auth import Auth
from .coroutines import Waits
from .counters import Counters
from .errors import Rejections
from .rate_limit import RateLimit
from .registry import Registry, Served
from .trial_assignment import TrialAssignment

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[\w.:/+=-]{1,100}", re.ASCII)
_MOST_WARNINGS = 20


class Worker:
    """Starts threads, so it must be made after any fork."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store, scratch=settings.scratch)
        self.auth = Auth(settings)
        self.rate_limit = RateLimit(settings.rate_limit)
        self.registry = Registry(self.store, settings, self.auth)
        self.appender = Appender(self.store, settings.max_lag)
        self.counters = Counters(settings.scratch)
        self.rejections = Rejections(settings.scratch)
        self.trial_assignment = TrialAssignment()
        self.random = Random()
        self._turned_away: set[str] = set()

    def cors(self, head: Head) -> list[tuple[str, str]]:
        headers, origin = (
            cors_headers(head.headers, self.settings.origins),
            head.headers.get("origin"),
        )
        # A browser tells the page nothing of why, so only the log can.
        if origin and not headers and origin.partition("://")[2] != head.headers.get("host"):
            self._warn_of(origin[:200])
        return headers

    def _warn_of(self, origin: str) -> None:
        if origin not in self._turned_away and len(self._turned_away) < _MOST_WARNINGS:
            self._turned_away.add(origin)
            if origin == "null":
                cause = (
                    "a page that was opened as a file: serve it from localhost, or see --origins"
                )
            else:
                cause = f"a page at {origin!a}, which --origins does not name"
            logger.warning("a browser was turned away for %s", cause)

    def record(
        self, route: str | None, came: float, head: Head, call: Call | None, reply: Reply
    ) -> Sequence[tuple[str, str]]:
        """Counts, notes and logs a reply, whichever door it leaves by. Gives headers to add."""
        status = reply.status
        if route:
            self.counters.count(route, status, perf_counter() - came)
        if status < 400 and (route == "stream" or not self.settings.log_requests):
            return ()
        served = call and self.registry.at_hand(call.policy)
        if call and served and status in (400, 409, 413, 422):
            self.rejections.note(served.record.id, call.sender, reply.body.get("detail", ""))
        given = head.headers.get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else self.random.randbytes(8).hex()
        if status == 500 or self.settings.log_requests:
            # Neither the query nor any header is logged, so a key cannot be.
            who = {"request_id": request_id, "sender": call and call.sender}
            what = {"method": head.method, "path": head.path[:300], "status": status}
            logger.info("request", extra=who | what)
        return [("X-Request-Id", request_id)]

    def close(self) -> None:
        self.appender.close()
        self.registry.close()
        self.store.close()


def find(worker: Worker, call: Call, role: int = ACT) -> Waits[Served]:
    worker.auth.keyring.check(call.grant, role, call.policy)
    if served := worker.registry.at_hand(call.policy):
        return served
    try:
        return (yield from worker.registry.find(call.policy))
    except Problem:
        raise missing(worker, call) from None


def missing(worker: Worker, call: Call) -> Problem:
    """Near names are only for those who may list the policies."""
    absent = no_policy(call.policy)
    if call.grant.role < ADMIN or call.grant.policies is not None:
        return absent
    near = worker.registry.names_near(call.policy)
    advice = f"did you mean {' or '.join(map(repr, near))}?" if near else "see /v1/policies"
    return Problem(404, f"{absent}; {advice}", near=near)

"""Everything that operations work with, once per serving process."""

import logging
import re
from random import Random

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
from .rate_limit import RateLimit
from .registry import Registry, Served
from .rejections import Rejections
from .trial_assignment import TrialAssignment

logger = logging.getLogger(__name__)

_REQUEST_ID = re.compile(r"[\w.:/+=-]{1,100}", re.ASCII)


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

    def cors(self, head: Head) -> list[tuple[str, str]]:
        return cors_headers(head.headers, self.settings.origins)

    def report(self, head: Head, call: Call | None, reply: Reply) -> list[tuple[str, str]]:
        """Notes a reply where that is called for, and gives the headers that go with it."""
        headers = self.cors(head)
        served = call and self.registry.at_hand(call.policy)
        if call and served and reply.status in (400, 409, 413, 422):
            self.rejections.note(served.record.id, call.sender, reply.body.get("detail", ""))
        if reply.status >= 400 or self.settings.log_requests:
            given = head.headers.get("x-request-id", "")
            request_id = (
                given if _REQUEST_ID.fullmatch(given) else f"{self.random.getrandbits(64):016x}"
            )
            headers.append(("X-Request-Id", request_id))
            if reply.status == 500 or self.settings.log_requests:
                # Neither the query nor any header is logged, so a key cannot be.
                about = {"method": head.method, "path": head.path[:300], "status": reply.status}
                logger.info(
                    "request",
                    extra={"request_id": request_id, "sender": call and call.sender, **about},
                )
        return headers

    def close(self) -> None:
        self.appender.close()
        self.registry.close()
        self.store.close()


def find(worker: Worker, call: Call, role: int = ACT) -> Waits[Served]:
    worker.auth.keyring.check(call.grant, role, call.policy)
    try:
        return worker.registry.at_hand(call.policy) or (
            yield from worker.registry.find(call.policy)
        )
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

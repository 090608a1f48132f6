"""The learner's loop: give each policy that it holds a turn, for as long as there is work."""

import contextlib
import logging
import threading
import time

from ..store import catalogue, published
from ..store.database import Store
from ..store.errors import Unavailable
from ..store.log import Gone
from ..store.signals import APPENDED, AWAITED
from .chores import Lease
from .policy_learner import PolicyLearner

logger = logging.getLogger(__name__)

# Transitions that nobody waits for gather this long, since a commit costs more than they do.
_GATHER_SECONDS = 0.025
_RETRY_SECONDS, _ATTEMPTS = 2.0, 3
_LAST_ROUNDS_SECONDS = 1.0


class LearnerLoop:
    def __init__(self, store: Store, stop: threading.Event) -> None:
        self._store, self._stop = store, stop
        self._lease = Lease(store)
        self._learners: dict[int, PolicyLearner] = {}
        self._retry_at: dict[int, float] = {}
        self._awaited_at = 0.0
        # For each policy: how the attempts at its next log entry have failed.
        self._failures: dict[int, list[str]] = {}

    def run(self) -> None:
        with self._lease.held():
            while not self._stop.is_set():
                tokens = self._store.signals.tokens[: AWAITED + 1].tolist()
                behind = False
                with contextlib.suppress(Unavailable):
                    behind = self._round()
                if not behind:
                    self._rest(tokens)
            # What is left over stays in the log for the next start.
            deadline = time.monotonic() + _LAST_ROUNDS_SECONDS
            with contextlib.suppress(Unavailable):
                while self._round() and time.monotonic() < deadline:
                    pass

    def _round(self) -> bool:
        """One turn for each policy with work. Returns whether any was left unfinished."""
        with self._store.reading() as connection:
            positions = catalogue.positions(connection)
        if any(row.learner is None for row in positions):
            self._lease.renew()
            return True
        held = [row for row in positions if row.learner == self._lease.name]
        sequences = {row.id: row.sequence for row in held}
        self._learners = {
            policy: learner
            for policy, learner in self._learners.items()
            if learner.state.sequence == sequences.get(policy)
        }
        ready = [row for row in held if self._retry_at.get(row.id, 0) < time.monotonic()]
        due = [row for row in ready if row.head > row.revision]
        # With time to spare, a policy is loaded before its first transition comes.
        unloaded = [row for row in ready if row.id not in self._learners]
        behind = [
            self._turn(row.id) < row.head for row in due or unloaded[: not self._stop.is_set()]
        ]
        if self._stop.is_set():
            return any(behind)
        # Spare work gets one turn a round. A turn moves its learner to the end of the line.
        working = (policy for policy, learner in self._learners.items() if learner.has_work)
        if (policy := next(working, None)) is not None:
            self._turn(policy)
            return True
        return any(behind) or bool(unloaded)

    def _turn(self, policy: int) -> int:
        """Returns the revision reached."""
        learner, failures = None, self._failures.pop(policy, [])
        try:
            learner = self._learners.pop(policy, None) or PolicyLearner(
                self._store, policy, self._lease.name
            )
            if len(failures) < _ATTEMPTS:
                learner.take_turn()
            else:
                learner.pass_over(failures[-1])
        except (Gone, published.Superseded):
            return 0
        except Exception as error:
            self._retry_at[policy] = time.monotonic() + _RETRY_SECONDS
            known = isinstance(error, Unavailable)
            logger.error("could not learn policy %d: %s", policy, error, exc_info=not known)
            if learner is not None and not known:
                self._failures[policy] = [*failures, repr(error)[:200]][-_ATTEMPTS:]
            return 0
        if learner.is_rebuilding:
            self._failures[policy] = failures
        if not learner.outdated:
            self._learners[policy] = learner
        return learner.state.revision

    def _rest(self, before: list[int]) -> None:
        tokens, began = self._store.signals.tokens, time.monotonic()
        while (rested := time.monotonic() - began) < self._store.poll_seconds:
            if tokens[AWAITED] != before[AWAITED]:
                self._awaited_at = time.monotonic()
                return
            if tokens[APPENDED] != before[APPENDED] and rested > _GATHER_SECONDS:
                return
            # A client that has just waited is likely to wait again.
            time.sleep(0.0005 if began + rested - self._awaited_at < 0.1 else 0.004)

"""Group commit: what arrives during one write to the log goes into the next, together."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..api import limits
from ..store import log
from ..store.database import LOCK_SECONDS, Store
from ..store.log import Submission
from ..store.message_ids import KnownIds
from ..store.signals import APPENDED
from .coroutines import refused

_WORTH_A_COMMIT = 20
_PAUSE_SECONDS = 0.002
_ID_BLOCKS = 100_000


@dataclass(slots=True)
class _Group:
    submissions: list[Submission] = field(default_factory=list)
    head: Future[int] = field(default_factory=Future)


class Appender:
    def __init__(self, store: Store, max_lag: int) -> None:
        self._store, self._max_lag = store, max_lag
        self._lock = threading.Lock()
        self._groups: dict[int, _Group] = {}
        # Of the policies that were written to last.
        self._ids: dict[int, KnownIds] = {}
        self._queued = 0
        self._wake = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._write_groups, name="appender", daemon=True)
        self._thread.start()

    def submit(self, policy: int, submission: Submission) -> Future[int]:
        """Queues in call order. After `write`, the future gives a log position that includes it."""
        with self._lock:
            if self._queued > limits.QUEUED:
                return refused(log.Behind())
            self._queued += len(submission.transitions())
            group = self._groups.get(policy)
            if group is None:
                group = self._groups[policy] = _Group()
            group.submissions.append(submission)
        return group.head

    def write(self) -> None:
        """Sets going the commit of what has been submitted."""
        self._wake.set()

    def close(self) -> None:
        """Writes what is queued, and stops."""
        self._closed = True
        self._wake.set()
        self._thread.join(LOCK_SECONDS)

    def _write_groups(self) -> None:
        while self._groups or not self._closed:
            self._wake.wait()
            with self._lock:
                self._wake.clear()
                written = self._queued
                groups, self._groups, self._queued = self._groups, {}, 0
            for policy, group in groups.items():
                self._write(policy, group)
            if self._groups and written + self._queued < _WORTH_A_COMMIT:
                # Under a steady trickle, commits back to back would take most of the processor.
                time.sleep(_PAUSE_SECONDS)

    def _write(self, policy: int, group: _Group) -> None:
        known = self._ids.pop(policy, None) or KnownIds(policy)
        try:
            with self._store.writing() as connection:
                head = log.append(connection, policy, group.submissions, self._max_lag, known)
        except Exception as error:
            group.head.set_exception(error)
        else:
            self._ids[policy] = known
            while sum([one.size for one in self._ids.values()]) > _ID_BLOCKS:
                del self._ids[next(iter(self._ids))]
            self._store.signals.send(APPENDED)
            group.head.set_result(head)

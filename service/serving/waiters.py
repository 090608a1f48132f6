"""Requests that are waiting for a policy's values to reach a revision."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from ..store.catalogue import Record


@dataclass(frozen=True, slots=True)
class _Waiter:
    record: Record
    revision: int
    deadline: float
    future: Future[None]


class Waiters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[_Waiter] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, record: Record, revision: int, seconds: float) -> Future[None]:
        """The future is done once the policy has got there, or is gone."""
        waiter = _Waiter(record, revision, time.monotonic() + seconds, Future())
        with self._lock:
            self._waiting.append(waiter)
        return waiter.future

    def release(self, record_of: Callable[[str], Record | None]) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        unserved = []
        for waiter in waiting:
            now = record_of(waiter.record.name)
            if now is None or now.id != waiter.record.id or now.revision >= waiter.revision:
                waiter.future.set_result(None)
            elif waiter.deadline > time.monotonic():
                unserved.append(waiter)
        with self._lock:
            self._waiting += unserved

"""A worker's policies in memory, and the thread that keeps them up with the learner."""

import difflib
import logging
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from ...models.growth import grown
from ...models.policy import Policy, spaces_of
from ...models.tables.table import Table
from ..api.messages import Messages
from ..api.replies import no_policy
from ..settings import Settings
from ..store import catalogue, published, versions
from ..store.catalogue import Record
from ..store.database import Store
from ..store.errors import Unavailable
from ..store.signals import AWAITED, KEYS, PUBLISHED, promise_slot
from .auth import Auth
from .changes import Changes
from .coroutines import Wait, Waits
from .table_capacity import TableCapacity

logger = logging.getLogger(__name__)

WAIT_SECONDS = 5.0
# How often keys are read anew, and how often the store is looked at with nothing awaited.
_SLOW_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Served:
    """A policy as of `record`. A table's rows may be newer than that, never older."""

    record: Record
    policy: Policy
    messages: Messages
    slot: int
    capacity: TableCapacity | None
    # The version that is on trial.
    challenger: Policy | None
    changes: Changes


@dataclass(frozen=True, slots=True)
class _Waiter:
    """Its future is done once the policy has reached the revision, or is gone."""

    record: Record
    revision: int
    deadline: float
    future: Future[None]


class Registry:
    def __init__(self, store: Store, settings: Settings, auth: Auth) -> None:
        self._store, self._settings, self._auth = store, settings, auth
        self._looked_at = self._keys_read_at = -math.inf
        self._tokens = store.signals.tokens
        self._seen = self._tokens.tolist()
        self._by_name: dict[str, Served] = {}
        # Where each policy's log ended at the last refresh.
        self.heads: dict[int, int] = {}
        self._reachable = True
        # The publications that could not be loaded, by policy.
        self._damaged: dict[int, int] = {}
        self._loading = False
        self._lock = threading.Lock()
        self._asked: Future[None] | None = None
        self._waiters: list[_Waiter] = []
        self._wake = threading.Event()
        self._closed = False
        self._refresh()
        self._thread = threading.Thread(target=self._follow, name="registry", daemon=True)
        self._thread.start()

    def at_hand(self, name: str) -> Served | None:
        """The policy, unless it is unknown here or some client has been told of newer values."""
        served = self._by_name.get(name)
        if served is not None and self._tokens[served.slot] == self._seen[served.slot]:
            return served
        return None

    def find(self, name: str) -> Waits[Served]:
        """The policy after a fresh look at the store; with the store down, as it last was."""
        if self._reachable or name not in self._by_name:
            with self._lock:
                asked = self._asked = self._asked or Future()
            self._wake.set()
            while not asked.done():
                try:
                    yield Wait(asked, WAIT_SECONDS)
                except TimeoutError:
                    if not self._loading:  # or else the store is fine, and a policy is just large
                        self._reachable = False
                        break
        if name not in self._by_name:
            raise no_policy(name)
        return self._by_name[name]

    def reach(self, served: Served, revision: int) -> Waits[Served | None]:
        """The policy once its values include `revision`, or None if that takes too long."""
        record = served.record
        if record.revision < revision:
            waiter = _Waiter(record, revision, time.monotonic() + WAIT_SECONDS, Future())
            with self._lock:
                self._waiters.append(waiter)
            self._store.signals.send(AWAITED)
            self._wake.set()
            try:
                yield Wait(waiter.future, WAIT_SECONDS)
            except TimeoutError:
                return None
        if (newer := self._current(record)) is None:
            raise no_policy(record.name)
        return newer

    def promise(self, name: str) -> None:
        """Call before telling a client of a change: no worker here answers from before it."""
        self._store.signals.send(promise_slot(name))

    def names_near(self, name: str) -> list[str]:
        return difflib.get_close_matches(name[:200], self._by_name.keys() - {name}, cutoff=0.5)

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join(WAIT_SECONDS)

    def _follow(self) -> None:
        while not self._closed:
            self._wake.wait(0.0005 if self._waiters else 0.02)
            self._wake.clear()
            with self._lock:
                asked, self._asked = self._asked, None
            signalled = any(self._tokens[slot] != self._seen[slot] for slot in (PUBLISHED, KEYS))
            if asked or (signalled and self._reachable) or self._poll_is_due():
                self._try_refresh()
            if asked:
                asked.set_result(None)
            self._release_waiters()

    def _release_waiters(self) -> None:
        with self._lock:
            waiters, self._waiters = self._waiters, []
        still_waiting = []
        for waiter in waiters:
            now = self._current(waiter.record)
            if now is None or now.record.revision >= waiter.revision:
                waiter.future.set_result(None)
            elif waiter.deadline > time.monotonic():
                still_waiting.append(waiter)
        with self._lock:
            self._waiters += still_waiting

    def _current(self, record: Record) -> Served | None:
        """None once the policy is deleted, even if another has taken its name."""
        served = self._by_name.get(record.name)
        return served if served and served.record.id == record.id else None

    def _poll_is_due(self) -> bool:
        eager = self._reachable and self._waiters
        return time.monotonic() - self._looked_at > (
            self._store.poll_seconds / 4 if eager else _SLOW_POLL_SECONDS
        )

    def _try_refresh(self) -> None:
        try:
            self._refresh()
        except Exception as error:
            if self._reachable:
                known = isinstance(error, Unavailable)
                logger.error("cannot read the store: %s", error, exc_info=not known)
            self._reachable = False
        else:
            self._reachable = True

    def _refresh(self) -> None:
        # Read first: a signal sent during the refresh must still count as new after it.
        tokens = self._tokens.tolist()
        held = {served.record.id: served for served in self._by_name.values()}
        by_name = {}
        self._looked_at = now = time.monotonic()
        with self._store.reading() as connection:
            if (
                now - self._keys_read_at > _SLOW_POLL_SECONDS / 2
                or tokens[KEYS] != self._seen[KEYS]
            ):
                self._auth.refresh(connection)
                self._keys_read_at = now
            for row in (rows := catalogue.positions(connection)):
                served = held.get(row.id)
                current = served is not None and served.record.sequence == row.sequence
                if not current and self._damaged.get(row.id) != row.sequence:
                    try:
                        self._loading = True
                        served = self._load(connection, catalogue.get(connection, row.id), served)
                    except ValueError as error:
                        logger.error("policy %d is damaged in the store: %s", row.id, error)
                        self._damaged[row.id] = row.sequence
                    finally:
                        self._loading = False
                if served is not None:
                    by_name[served.record.name] = served
        self._by_name, self.heads = by_name, {row.id: row.head for row in rows}
        self._seen = tokens

    def _load(self, connection: Connection, record: Record, before: Served | None) -> Served:
        challenger, changes = _challenger(connection, record, before), Changes(record.sequence)
        if before is None:
            policy = published.load(connection, record)
        else:
            old = before.record
            policy, keys = published.follow(connection, record, before.policy, old.sequence)
            # A network is published whole, even when it is as it was.
            same_values = not before.capacity and old.progress.lineage == record.progress.lineage
            if keys is not None or same_values:
                (changes := before.changes).add(record.sequence, keys or ())
            same_settings = record.description == before.record.description
            if policy is before.policy or (same_settings and before.capacity is None):
                if before.capacity:
                    before.capacity.measure()
                return replace(
                    before, record=record, policy=policy, challenger=challenger, changes=changes
                )
        values = policy.values
        capacity = TableCapacity(values, self._settings) if isinstance(values, Table) else None
        messages, slot = Messages(policy, record.builds()), promise_slot(record.name)
        return Served(record, policy, messages, slot, capacity, challenger, changes)


def _challenger(connection: Connection, record: Record, before: Served | None) -> Policy | None:
    trial, earlier = record.progress.trial, before.record.progress.trial if before else None
    if trial is None:
        return None
    kept = before.challenger if before and earlier and earlier.version == trial.version else None
    if kept and before and len(before.record.progress.earlier) == len(record.progress.earlier):
        return kept
    return grown(versions.load(connection, record.id, trial.version), spaces_of(record.description))

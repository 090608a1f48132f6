"""What the learner repeats beside its learning: renewing its lease, and pruning."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from ..settings import Settings
from ..store import leases, retention
from ..store.database import Store
from ..store.errors import Unavailable
from ..store.log import Gone

logger = logging.getLogger(__name__)


@contextmanager
def repeating(name: str, seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        reported = None
        while not done.is_set():
            try:
                chore()
                reported = None
            except Exception as error:
                if str(error) != reported:
                    known = isinstance(error, Unavailable)
                    logger.error("%s failed: %s", name, error, exc_info=not known)
                reported = str(error)
            done.wait(seconds)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(0.5)


class Lease:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.name = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"

    @contextmanager
    def held(self) -> Iterator[None]:
        with suppress(Unavailable):
            self._succeed_the_dead()
            self.renew()
        try:
            with repeating("renewing the lease", leases.LEASE_SECONDS / 4, self.renew):
                yield
        finally:
            with suppress(Unavailable), self._store.writing(alone=True) as connection:
                leases.release(connection, self.name)

    def renew(self) -> None:
        with self._store.writing(alone=True) as connection:
            leases.renew(connection, self.name, self._store.now(connection))

    def _succeed_the_dead(self) -> None:
        """Ends the leases of this host's dead learners now, rather than waiting them out."""
        with self._store.writing(alone=True) as connection:
            for name in leases.living(connection, self._store.now(connection)):
                host, pid, _ = name.rsplit(" ", 2)
                if host == socket.gethostname() and not _running(int(pid)):
                    leases.release(connection, name)


def _running(pid: int) -> bool:
    try:
        return pid != os.getpid() and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


PRUNE_SECONDS = 10.0


def prune(store: Store, settings: Settings) -> None:
    """In short transactions, with pauses that let appends through."""
    limits = retention.Retention(
        settings.keep_days, settings.keep_gb * 1e9, settings.keep_ids_hours
    )
    with store.reading() as connection:
        excesses = retention.log_excess(connection, limits)
    for policy, excess in excesses.items():
        freed: int | None = 0
        with suppress(Gone):
            while freed is not None:
                excess -= freed
                with store.writing(alone=True) as connection:
                    freed = retention.prune_log(connection, policy, excess, limits)
                    retention.prune_versions(connection, policy)
                time.sleep(0.002)
    more = True
    while more:
        with store.writing(alone=True) as connection:
            more = retention.prune_ids(connection, limits)
        time.sleep(0.002)

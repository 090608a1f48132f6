"""Keeping a learner's leases alive, however long its turns take."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from ..store import leases
from ..store.database import Store
from ..store.errors import Unavailable
from .chores import repeating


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

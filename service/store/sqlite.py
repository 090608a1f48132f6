"""The store as an SQLite database in a folder."""

import os
import random
import sqlite3
import struct
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event

from ...models.errors import Invalid
from .errors import Replaced

_OLDEST = (3, 35)  # for RETURNING
_WAL_BYTES = 2**22


class Sqlite:
    begin_read = "BEGIN"
    begin_write = begin_alone = "BEGIN IMMEDIATE"
    # Every process is on this host, and sends signals.
    poll_seconds = 0.25

    def __init__(self, folder: Path, lock_seconds: float) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise Invalid(
                f"this Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.35 or "
                "newer: use a newer Python, or PostgreSQL"
            )
        self.name, self.file = str(folder), folder.absolute() / "qloop.sqlite"
        self._wal, self._lock_seconds = Path(f"{self.file}-wal"), lock_seconds
        url = sqlalchemy.URL.create("sqlite", database=str(self.file))
        self.engine = sqlalchemy.create_engine(
            url, connect_args={"timeout": lock_seconds}, max_overflow=-1
        )
        event.listen(self.engine, "connect", self._configure)
        self._anchor: Connection | None = None
        self._files: OpenFiles | None = None
        self._stamp_due = False

    def watch(self, _connection: Connection) -> str:
        """Notes which database this is, for `check`, and returns its identity."""
        self._anchor = self.engine.connect()
        self._anchor.exec_driver_sql("PRAGMA user_version").close()
        self._files, self._stamp_due = OpenFiles(self.file, self._wal), True
        return self._files.identity

    def check_files(self) -> None:
        if self._files:
            self._files.check()

    def check_tables(self, _connection: Connection) -> None:
        """They go with the files."""

    def close(self) -> None:
        if self._anchor:
            self._anchor.close()
        self.engine.dispose()

    def before_write(self) -> None:
        """Moves a long write-ahead log into the database, while nothing else can commit.

        SQLite's own checkpoints run beside other connections' commits, which before 3.51.3 can
        lose one: https://sqlite.org/wal.html#walresetbug
        """
        if self._stamp_due or (self._wal.exists() and self._wal.stat().st_size > _WAL_BYTES):
            with self.engine.connect() as holder, self.engine.connect() as other:
                self._stamp(holder)
                holder.exec_driver_sql(self.begin_write)
                _, pages, moved = other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
            self._stamp_due = self._stamp_due and moved < pages  # a reader was in the way

    def _stamp(self, connection: Connection) -> None:
        """Tells the file apart from every other store's, and from earlier copies of itself."""
        run = connection.exec_driver_sql
        run(self.begin_write)
        run(f"PRAGMA user_version = {run('PRAGMA user_version').scalar_one() + 1}")
        if not run("PRAGMA application_id").scalar_one():
            run(f"PRAGMA application_id = {random.randrange(1, 2**31)}")
        connection.commit()

    def end_stalled_writes(self, _connection: Connection) -> int:
        """No process can take SQLite's lock from another."""
        return 0

    def allow_pauses(self, _connection: Connection) -> None:
        """A transaction may take as long as it likes."""

    def now(self, _connection: Connection) -> float:
        return time.time()

    def resume_policy_ids(self, _connection: Connection) -> None:
        """SQLite notices by itself which ids are taken."""

    def _configure(self, connection: sqlite3.Connection, _record: Any) -> None:
        # The driver's own transactions would begin late, at the first write.
        connection.isolation_level = None
        self._use_wal(connection)
        connection.execute("PRAGMA synchronous=FULL")
        # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this does nothing.
        connection.execute("PRAGMA fullfsync=ON")
        connection.execute("PRAGMA checkpoint_fullfsync=ON")
        connection.execute("PRAGMA wal_autocheckpoint=0")
        # A log that starts over is cut to this, so a longer one is due for a checkpoint.
        connection.execute(f"PRAGMA journal_size_limit={_WAL_BYTES}")

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        """The switch does not wait by itself for another process that is making it too."""
        deadline = time.monotonic() + self._lock_seconds
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)


# In the file's header: `user_version`, and `application_id`.
_STAMPS, _STAMPS_AT = struct.Struct(">i4xi"), 60
_reading = threading.Lock()


class OpenFiles:
    def __init__(self, database: Path, wal: Path) -> None:
        """While a connection is open, which keeps the write-ahead log in being."""
        self._inodes = {path: path.stat().st_ino for path in (database, wal)}
        self.identity = str(self._inodes[database])
        self._descriptor = _descriptor(database, self._inodes[database], os.getpid())
        self._checkpoints = self._store_id = 0
        self.check()

    def check(self) -> None:
        """A backup that is copied over the file keeps its inode, but has other stamps."""
        for path, inode in self._inodes.items():
            with suppress(OSError):
                if path.stat().st_ino == inode:
                    continue
            raise Replaced(f"{path.name} was deleted, moved or replaced")
        with _reading:
            os.lseek(self._descriptor, _STAMPS_AT, os.SEEK_SET)
            header = os.read(self._descriptor, _STAMPS.size).ljust(_STAMPS.size, b"\0")
            checkpoints, store_id = _STAMPS.unpack(header)
            if checkpoints < self._checkpoints or self._store_id not in (0, store_id):
                raise Replaced("its database was written over")
            self._checkpoints, self._store_id = checkpoints, store_id


@cache
def _descriptor(path: Path, _inode: int, _process: int) -> int:
    """Never closed, since that would drop all of this process's locks on the file."""
    return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))

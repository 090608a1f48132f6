"""The store as an SQLite database in a folder."""

import sqlite3
import time
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, event

from ...models.errors import Invalid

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

    def before_write(self) -> None:
        """Moves a long write-ahead log into the database, while nothing else can commit.

        SQLite's own checkpoints run beside other connections' commits, which before 3.51.3 can
        lose one: https://sqlite.org/wal.html#walresetbug
        """
        if self._wal.exists() and self._wal.stat().st_size > _WAL_BYTES:
            with self.engine.connect() as holder, self.engine.connect() as other:
                holder.exec_driver_sql(self.begin_write)
                other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()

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

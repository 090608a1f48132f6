"""What a game keeps between runs: its copy of the policy, and batches not yet delivered."""

import sqlite3
import time
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import orjson

from .errors import logger
from .local import LocalCopy
from .outbox import Batch

_SCHEMA = """
pragma journal_mode = wal; pragma synchronous = normal;
create table if not exists kept (id text unique, steps integer, data blob, checksum integer);
"""
_COPY = "copy"


class Cache:
    """A cache that fails is warned of, and the game goes on without it."""

    def __init__(self, folder: str | Path, policy: str) -> None:
        self._file = Path(folder, f"{quote(policy, safe='')}.qloop-cache")
        self._database: sqlite3.Connection | None = None

    @property
    def works(self) -> bool:
        return self._database is not None

    def open(self) -> tuple[list[Batch], LocalCopy | None]:
        try:
            try:
                return self._read()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError as error:
                self.close()
                aside = self._file.with_suffix(f".damaged-{int(time.time())}")
                self._file.replace(aside)
                logger.warning("a damaged cache was set aside as %s: %s", aside, error)
                return self._read()
        except (OSError, sqlite3.Error) as error:
            self._fail(error)
            return [], None

    def _read(self) -> tuple[list[Batch], LocalCopy | None]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._database = database = sqlite3.connect(self._file, check_same_thread=False)
        database.executescript(_SCHEMA)
        batches, copy = [], None
        for name, steps, data, checksum in database.execute("select * from kept").fetchall():
            if type(data) is not bytes or zlib.crc32(data) != checksum:
                logger.warning("a damaged part of %s was left out: %s steps", self._file, steps)
                self.write([], [name])
            elif name == _COPY:
                with suppress(ValueError):  # a newer client's format
                    copy = LocalCopy(orjson.loads(data))
            else:
                batches.append(Batch(name, steps, data))
        return batches, copy

    def write(self, new: list[Batch], gone: list[str]) -> None:
        if self._database is None or not (new or gone):
            return
        try:
            with self._database as database:
                rows = [(*batch, zlib.crc32(batch.data)) for batch in new]
                database.executemany("replace into kept values (?, ?, ?, ?)", rows)
                database.executemany("delete from kept where id = ?", zip(gone))
        except sqlite3.Error as error:
            self._fail(error)

    def write_copy(self, copy: LocalCopy) -> None:
        self.write([Batch(_COPY, 0, orjson.dumps(copy.document))], [])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None

    def _fail(self, error: Exception) -> None:
        logger.warning("nothing more is kept in %s: %s", self._file, error)
        self.close()

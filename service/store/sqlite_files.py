"""Noticing that an open SQLite database's files were deleted, moved or written over.

SQLite itself does not: it goes on committing to files that nobody will ever open again.
"""

import os
import struct
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from .errors import Replaced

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

"""Shared memory through which one host's processes tell each other to look at the store.

A slot holds a token that is replaced by a random one, so that racing writers need no lock: a reader
who sees any other token than before knows that something happened.
"""

import mmap
import random
import zlib
from pathlib import Path

APPENDED, AWAITED, PUBLISHED, KEYS = range(4)
_NAMED, _SLOTS = 4, 512


def promise_slot(name: str) -> int:
    """Raised before a client is told of a change: workers refresh that policy before answering."""
    return _NAMED + zlib.crc32(name.encode()) % (_SLOTS - _NAMED)


class Signals:
    def __init__(self, path: Path | None) -> None:
        """Without a file, only this process hears them."""
        memory: mmap.mmap | bytearray = bytearray(8 * _SLOTS)
        if path is not None:
            with path.open("a+b") as file:
                # Written out, not sparse: touching a hole on a full disk would kill the process.
                file.write(memory[file.tell() :])
                file.flush()
                memory = mmap.mmap(file.fileno(), 8 * _SLOTS)
        self.tokens = memoryview(memory).cast("Q")

    def send(self, slot: int) -> None:
        self.tokens[slot] = random.getrandbits(64)

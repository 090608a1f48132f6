"""The latest input that was refused, and why, shared among a service's workers through files."""

import os
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

_KEPT = 200
_SHOWN = 20
# A flood of bad input must not become a flood of writes.
_PER_SECOND = 20


class Rejection(msgspec.Struct, frozen=True):
    policy: int
    time: float
    sender: str
    detail: str


class Rejections:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._latest: deque[Rejection] = deque(maxlen=_KEPT)

    def note(self, policy: int, sender: str, detail: str) -> None:
        now, latest = time.time(), self._latest
        if len(latest) >= _PER_SECOND and now - latest[-_PER_SECOND].time < 1:
            return
        latest.append(Rejection(policy, now, sender, detail[:500]))
        if self._folder is not None:
            with suppress(OSError):
                (self._folder / f"{os.getpid()}.rejected").write_bytes(
                    msgspec.json.encode(list(latest))
                )

    def latest(self, policy: int) -> list[dict[str, Any]]:
        found = set(self._latest.copy())
        for file in self._folder.glob("*.rejected") if self._folder else ():
            with suppress(OSError, msgspec.DecodeError):  # it is being written
                found.update(msgspec.json.decode(file.read_bytes(), type=list[Rejection]))
        newest = sorted((one for one in found if one.policy == policy), key=lambda one: -one.time)
        return [
            {"time": one.time, "sender": one.sender, "detail": one.detail}
            for one in newest[:_SHOWN]
        ]

"""Who has lately asked for a local copy. A client that acts from one asks every second."""

import threading
import time
from functools import cache
from pathlib import Path

import msgspec

from .notes import SharedNotes

LATELY_SECONDS = 300
_KEPT = 2000
# How long a new sender, and a known one's latest time, may wait to be shown to other workers.
_NEWS_SECONDS, _SHARE_SECONDS = 0.05, 5


class Download(msgspec.Struct, frozen=True, array_like=True):
    policy: int
    sender: str
    time: float


class Downloads:
    def __init__(self, folder: Path | None) -> None:
        self._notes, self._lock = SharedNotes(folder, Download), threading.Lock()
        # Oldest first.
        self._latest: dict[tuple[int, str], Download] = {}
        self._shared_at = 0.0

    def note(self, policy: int, sender: str) -> None:
        now, latest = time.time(), self._latest
        with self._lock:
            is_news = latest.pop((policy, sender), None) is None and len(latest) < _KEPT
            latest[policy, sender] = Download(policy, sender, now)
            if len(latest) > _KEPT:
                del latest[next(iter(latest))]
            if now - self._shared_at > (_NEWS_SECONDS if is_news else _SHARE_SECONDS):
                self._shared_at = now
                self._notes.share(latest.values())

    def lately(self, policy: int) -> dict[str, float]:
        """When each sender last asked, by name."""
        with self._lock:
            own = list(self._latest.values())
        since = time.time() - LATELY_SECONDS
        found = [one for one in own + self._notes.shared() if one.policy == policy]
        return dict(sorted((one.sender, one.time) for one in found if one.time > since))


# One for each process.
downloads_in = cache(Downloads)

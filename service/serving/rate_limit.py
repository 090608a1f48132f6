"""How fast each sender may go: token buckets for its requests, its steps and a player's bytes."""

import time
from typing import NamedTuple

from ..api.access import Grant
from ..api.replies import Problem

# Players are not trusted, so they have limits even when none is set. All are for one second.
PLAYER_RATE = 1000.0
# Enough for 60 characters that each act 60 times a second.
PLAYER_BATCHED_RATE = 4000.0
PLAYER_BYTES = 2**20
# What a table gains stays in every process's memory, where the log is pruned.
PLAYER_TABLE_BYTES = 2**12
_FEWEST_TO_TIDY = 100_000
# Whatever the rate, a client may send this many steps at once.
_CLIENT_BATCH = 2000


class Cost(NamedTuple):
    # Requests, or the transitions in them.
    messages: int
    logged_bytes: int = 0
    table_bytes: int = 0
    # Steps and queries in calls of `/play`.
    batched: int = 0


class _Bucket:
    def __init__(self, what: str, rate: float, seconds: float) -> None:
        """A sender may save up so many seconds of the rate."""
        self.what, self.rate, self.size = what, rate, max(1, rate * seconds)
        self._seconds = self.size / rate
        # For each sender, when its bucket will be full again.
        self._full_at: dict[str, float] = {}
        self._tidy_at = _FEWEST_TO_TIDY

    def wait(self, sender: str, amount: int, now: float) -> float:
        """Seconds until the sender can afford the amount; 0 or less if it can now."""
        return max(self._full_at.get(sender, 0) - now, 0) + amount / self.rate - self._seconds

    def take(self, sender: str, amount: int, now: float) -> None:
        if len(self._full_at) > self._tidy_at:
            self._full_at = {name: at for name, at in self._full_at.copy().items() if at > now}
            self._tidy_at = max(_FEWEST_TO_TIDY, 2 * len(self._full_at))
        self._full_at[sender] = max(self._full_at.get(sender, 0), now) + amount / self.rate


class RateLimit:
    def __init__(self, rate: float) -> None:
        """`rate` is for keys and players alike; 0 limits only players."""
        messages = _Bucket("requests or transitions", rate or PLAYER_RATE, 2)
        scale = max(1, rate / PLAYER_RATE)
        self.limits_keys = bool(rate)
        steps = rate or PLAYER_BATCHED_RATE
        batched = _Bucket("steps in batches", steps, max(2, _CLIENT_BATCH / steps))
        unlimited = _Bucket("bytes", 1e18, 1)
        self._for_keys = [messages, unlimited, unlimited, batched] if rate else []
        self._for_players = [
            messages,
            _Bucket("bytes of states", scale * PLAYER_BYTES, 8),
            _Bucket("bytes of states that are new to a table", scale * PLAYER_TABLE_BYTES, 1024),
            batched,
        ]

    def check(self, grant: Grant, cost: tuple[int, ...]) -> None:
        """Raises 429 with the true wait, or 413 for what no wait would make affordable."""
        now, longest, slowest = time.monotonic(), 0.0, None
        for bucket, amount in zip(self._buckets(grant), cost, strict=False):
            if amount > bucket.size:
                raise Problem(
                    413,
                    f"this sender may send {bucket.size:,.0f} {bucket.what} at once, not "
                    f"{amount:,}: send it in parts, or as a stream",
                )
            if amount and (wait := bucket.wait(grant.sender, amount, now)) > longest:
                longest, slowest = wait, bucket
        if slowest:
            limit = f"{slowest.rate:,.10g} {slowest.what} a second"
            raise Problem(429, f"this sender is over its limit of {limit}", retry_after=longest)

    def spend(self, grant: Grant, cost: tuple[int, ...]) -> None:
        if grant.expires or self.limits_keys:
            self.check(grant, cost)
            self._take(grant, cost)

    def reserve(self, grant: Grant, cost: tuple[int, ...]) -> float:
        """Spends it on credit, and gives the seconds to wait before using it."""
        now, pairs = time.monotonic(), zip(self._buckets(grant), cost, strict=False)
        waits = [bucket.wait(grant.sender, amount, now) for bucket, amount in pairs if amount]
        self._take(grant, cost)
        return max(waits, default=0)

    def _take(self, grant: Grant, cost: tuple[int, ...]) -> None:
        now = time.monotonic()
        for bucket, amount in zip(self._buckets(grant), cost, strict=False):
            if amount:
                bucket.take(grant.sender, amount, now)

    def _buckets(self, grant: Grant) -> list[_Bucket]:
        return self._for_players if grant.expires else self._for_keys

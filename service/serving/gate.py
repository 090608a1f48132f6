"""A worker's keys and rate limits."""

import time

from sqlalchemy import Connection

from ..api.access import ADMIN, LOCAL, SUPPLIED_KEY, Grant, Key, Keyring, digest_of
from ..api.calls import Call, Head, read_call
from ..api.origins import check_local
from ..api.replies import Problem
from ..settings import Settings
from ..store import keys

# Players are not trusted, so they have a limit even when none is set.
PLAYER_RATE = 1000.0
# How much of its rate a sender may save up.
_BURST_SECONDS = 2.0
_MOST_SENDERS = 100_000


class Gate:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        secret = settings.admin_key
        self._supplied = [Key(SUPPLIED_KEY, digest_of(secret), ADMIN)] if secret else []
        self._stored: tuple[list[keys.StoredKey], frozenset[str]] | None = None
        self.keyring = Keyring(self._supplied)
        # For each sender: the time until which it has used up its rate.
        self._spent_until: dict[str, float] = {}

    def refresh(self, connection: Connection) -> None:
        stored, blocked = keys.listed(connection), keys.blocked_players(connection)
        if (stored, blocked) != self._stored:
            self._stored = stored, blocked
            known = (Key(key.name, key.digest, key.role, key.policies) for key in stored)
            self.keyring = Keyring([*known, *self._supplied], blocked)

    def grant(self, head: Head, secret: str | None = None) -> Grant:
        keyring = self.keyring
        if keyring.by_digest:
            return keyring.grant(secret or head.secret())
        check_local(head.peer, head.http_version, head.headers, self._settings.origins)
        return LOCAL

    def call(self, policy: str, head: Head, secret: str | None = None) -> Call:
        return read_call(policy, head, self.grant(head, secret))

    def spend(self, grant: Grant, count: int) -> None:
        """Counts requests, or the transitions in them. A large batch is paid for afterwards."""
        rate = self._settings.rate_limit or (grant.expires and PLAYER_RATE)
        if not rate:
            return
        now = time.monotonic()
        until = max(self._spent_until.get(grant.sender, 0), now - _BURST_SECONDS)
        if until >= now:
            raise Problem(429, f"this sender is over its limit of {rate:g} a second")
        if len(self._spent_until) > _MOST_SENDERS:
            self._spent_until = {
                name: at for name, at in self._spent_until.copy().items() if at > now
            }
        self._spent_until[grant.sender] = until + count / rate

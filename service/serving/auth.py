"""A worker's keys, and what each request is granted."""

from sqlalchemy import Connection

from ..api.access import ADMIN, LOCAL, SUPPLIED_KEY, Grant, Key, Keyring, digest_of
from ..api.calls import Call, Head, read_call
from ..api.origins import check_local
from ..settings import Settings
from ..store import keys


class Auth:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        secret = settings.admin_key
        self._supplied = [Key(SUPPLIED_KEY, digest_of(secret), ADMIN)] if secret else []
        self._stored: tuple[list[keys.StoredKey], frozenset[str]] | None = None
        self.keyring = Keyring(self._supplied)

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

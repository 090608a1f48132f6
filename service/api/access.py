"""Who a request is from, and what they may do. Every door asks here."""

import hashlib
import math
import secrets
import time
from collections.abc import Container, Iterable
from contextlib import suppress

import msgspec
from itsdangerous import BadData, URLSafeSerializer

from ...models.guard.senders import PLAYER
from .replies import Problem

ACT, LEARN, ADMIN = range(3)
ROLES = ("act", "learn", "admin")
KEY_PREFIX, TOKEN_PREFIX = "qk_", "qt_"
# The name of the key that QLOOP_ADMIN_KEY supplies.
SUPPLIED_KEY = "supplied"
_HOW_TO_SEND = "this service needs a key: give the client one, or send `Authorization: Bearer KEY`"


class Key(msgspec.Struct, frozen=True):
    name: str
    digest: str
    role: int
    # None for all of them.
    policies: tuple[str, ...] | None = None


class Grant(msgspec.Struct, frozen=True, gc=False):
    sender: str
    role: int
    policies: tuple[str, ...] | None = None
    # The digest of the key that it rests on, or None where there are no keys.
    key: str | None = None
    # Players' tokens expire, and keys do not.
    expires: float | None = None


LOCAL = Grant("", ADMIN)
# What a token says: the player, the role, the policies, and the expiry.
_Claims = tuple[str, int, tuple[str, ...] | None, float]


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def digest_of(key: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class Keyring:
    def __init__(self, keys: Iterable[Key], blocked: Container[str] = ()) -> None:
        self._blocked = blocked
        self.by_digest = {key.digest: key for key in keys}
        self._by_name = {key.name: key for key in self.by_digest.values()}

    def grant(self, secret: str) -> Grant:
        """For a key, or for a player's token."""
        if key := self.by_digest.get(digest_of(secret)):
            return Grant(key.name, key.role, key.policies, key.digest)
        name, _, signed = secret.removeprefix(TOKEN_PREFIX).partition(".")
        key = self._by_name.get(name)
        # Whoever holds a key can sign with it, so a token never gives more than its key may mint.
        if secret.startswith(TOKEN_PREFIX) and key is not None and key.role == ADMIN:
            with suppress(BadData, msgspec.ValidationError):
                player, role, scope, expires = msgspec.convert(_signer(key).loads(signed), _Claims)
                if key.policies is None or (scope is not None and {*scope} <= {*key.policies}):
                    return Grant(f"{PLAYER}/{player}", min(role, LEARN), scope, key.digest, expires)
        raise Problem(401, "this key or token is not known" if secret else _HOW_TO_SEND)

    def check(self, grant: Grant, role: int, policy: str | None) -> None:
        """Asked for each message, so that a revoked key also ends the streams that it opened.

        A `policy` of None means the whole service, and an empty one none in particular.
        """
        if grant.key not in self.by_digest and (grant.key or self.by_digest):
            raise Problem(401, "this key has been revoked" if grant.key else _HOW_TO_SEND)
        if grant.expires is not None:
            if grant.expires < time.time():
                raise Problem(401, "this token has expired")
            if grant.sender in self._blocked:
                raise Problem(403, "this player has been blocked")
        if grant.policies is not None and policy != "" and policy not in grant.policies:
            held = "key" if grant.expires is None else "token"
            raise Problem(403, f"this {held} is limited to: {', '.join(grant.policies)}")
        if grant.role < role:
            raise Problem(403, f"this needs the {ROLES[role]} role, not {ROLES[grant.role]}")

    def token(
        self, issuer: Grant, player: str, role: int, policies: list[str] | None, seconds: float
    ) -> tuple[str, float]:
        """A token and its expiry. It is good only for as long as the issuer's key is."""
        key = self.by_digest.get(issuer.key or "")
        if key is None:
            raise Problem(409, "tokens are signed by a key: make one with `qloop keys create`")
        if f"{PLAYER}/{player}" in self._blocked:
            raise Problem(403, "this player has been blocked")
        for policy in policies or ():
            self.check(issuer, ADMIN, policy)
        expires = math.ceil(time.time() + seconds)
        signed = _signer(key).dumps([player, role, policies or issuer.policies, expires])
        return f"{TOKEN_PREFIX}{key.name}.{signed}", expires


def _signer(key: Key) -> URLSafeSerializer:
    return URLSafeSerializer(
        key.digest, "qloop token", signer_kwargs={"digest_method": hashlib.sha256}
    )

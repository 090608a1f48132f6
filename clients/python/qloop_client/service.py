"""Requests to one policy, over one connection."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from .connection import Connection, Response
from .errors import logger

Key = str | Callable[[], str] | None

# A request with a larger body is left to the background, since sending it may take a while.
_QUICK_BYTES = 2**15


class Reply(NamedTuple):
    # 0 if there was no answer.
    status: int
    body: dict[str, Any]
    retry_after: float = 0

    @property
    def detail(self) -> str:
        return str(self.body.get("detail", f"status {self.status}"))

    @property
    def is_temporary(self) -> bool:
        """401 too: the key may be an expired token, which the game can replace."""
        return self.status in (0, 401, 408, 429) or self.status >= 500


class Service:
    def __init__(self, policy: str, url: str, key: Key) -> None:
        self._connection, self._path = Connection(url), f"/v1/policies/{quote(policy, safe='')}"
        self.url, self.key = url.rstrip("/") + self._path, key
        self._token: str | None = None
        self.close = self._connection.close

    def request(self, method: str, route: str, body: bytes = b"", held: str = "") -> Reply:
        """After a 401, a key that is a function is asked again."""
        had_token = self._token is not None
        reply = self._once(method, route, body, held)
        if reply.status == 401:
            self._token = None
            if had_token:
                return self._once(method, route, body, held)
        return reply

    def post_by(self, route: str, body: bytes, until: float) -> Reply | None:
        """None if it is left for `request`, which takes it up from where it got to."""
        needs_token = callable(key := self.key) and not self._token
        headers = _headers(self._token if callable(key) else key)
        if needs_token or headers is None or len(body) > _QUICK_BYTES:
            return None
        request = self._connection.request("POST", self._path + route, headers, body)
        if (response := self._connection.exchange_by(request, until)) is None:
            return None
        if response.status == 401 and self._token:
            self._token = None
            return None
        return self._reply(response)

    def _once(self, method: str, route: str, body: bytes, held: str) -> Reply:
        try:
            if callable(key := self.key):
                key = self._token = self._token or key()
        except Exception as error:
            logger.debug("the key's function failed", exc_info=True)
            return Reply(0, {"detail": f"no key: {error!r}"})
        if (headers := _headers(key, held)) is None:
            return Reply(401, {"detail": "the key has characters that no key has"})
        request = self._connection.request(method, self._path + route, headers, body)
        try:
            return self._reply(self._connection.exchange(request))
        except OSError as error:
            return Reply(0, {"detail": f"no answer from {self.url}: {error}"})

    def _reply(self, response: Response) -> Reply:
        if (status := response.status) == 304:
            return Reply(status, {})
        try:
            answer = orjson.loads(response.body)
        except orjson.JSONDecodeError:
            answer = None
        if status // 100 == 3 or type(answer) is not dict:  # as a Wi-Fi login page does
            return Reply(0, {"detail": f"something else answered for {self.url}"})
        wait = response.headers.get(b"retry-after", b"")
        return Reply(status, answer, int(wait) if wait.isdigit() else 0)


def _headers(key: object, held: str = "") -> str | None:
    """None if the key cannot be sent."""
    text = str(key or "").strip()
    if not (text.isascii() and text.isprintable()):
        return None
    return f"Authorization: Bearer {text}\r\n" * bool(text) + f'If-None-Match: "{held}"\r\n' * bool(
        held
    )

"""Requests to one policy, over one connection."""

from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson
import urllib3

from .errors import logger

Key = str | Callable[[], str] | None

_REQUEST_SECONDS = 10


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
        if not url.startswith(("http://", "https://")):
            raise ValueError(
                f"expected a name, and then a URL such as http://localhost:8000, got {url!r}"
            )
        self.url, self.key = f"{url.rstrip('/')}/v1/policies/{quote(policy, safe='')}", key
        self._pool = urllib3.connection_from_url(url, retries=False, timeout=_REQUEST_SECONDS)
        self._path = urllib3.util.parse_url(self.url).request_uri
        self._token: str | None = None
        self.close = self._pool.close

    def request(self, method: str, route: str, body: bytes | None, held: str = "") -> Reply:
        """After a 401, a key that is a function is asked again."""
        had_token = self._token is not None
        reply = self._once(method, route, body, held)
        if reply.status == 401:
            self._token = None
            if had_token:
                return self._once(method, route, body, held)
        return reply

    def _once(self, method: str, route: str, body: bytes | None, held: str) -> Reply:
        headers = {"If-None-Match": f'"{held}"'} if held else {}
        try:
            if callable(key := self.key):
                key = self._token = self._token or key()
        except Exception as error:
            logger.debug("the key's function failed", exc_info=True)
            return Reply(0, {"detail": f"no key: {error!r}"})
        if key := str(key or "").strip():
            if not (key.isascii() and key.isprintable()):
                return Reply(401, {"detail": "the key has characters that no key has"})
            headers["Authorization"] = f"Bearer {key}"
        try:
            reply = self._pool.urlopen(method, self._path + route, body, headers, redirect=False)
            answer = {} if reply.status == 304 else orjson.loads(reply.data)
        except (urllib3.exceptions.HTTPError, orjson.JSONDecodeError) as error:
            return Reply(0, {"detail": f"no answer from {self.url}: {error}"})
        if reply.get_redirect_location() or type(answer) is not dict:  # as a Wi-Fi login page does
            return Reply(0, {"detail": f"something else answered for {self.url}"})
        wait = reply.headers.get("Retry-After", "")
        return Reply(reply.status, answer, int(wait) if wait.isdigit() else 0)

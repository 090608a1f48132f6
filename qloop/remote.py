"""Calling a running service, for the commands that do."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import orjson
import urllib3
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from .models.errors import Invalid


class Forbidden(Invalid):
    """The key may not do this."""


class Remote:
    """One policy of a service."""

    def __init__(self, url: str, policy: str) -> None:
        if not policy:
            raise Invalid("the policy's name is empty")
        if "/" in policy or "\\" in policy:
            raise Invalid(f"expected the name of a served policy, not a file such as {policy}")
        self._service = (url if "://" in url else f"http://{url}").rstrip("/")
        key = os.environ.get("QLOOP_KEY") or os.environ.get("QLOOP_ADMIN_KEY")
        self._headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._url = f"{self._service}/v1/policies/{quote(policy, safe='')}"

    def call(self, method: str, route: str = "", message: Any = None) -> Any:
        """The reply's JSON."""
        return self._json(self.fetch(method, route, message))

    def fetch(self, method: str, route: str, message: Any = None) -> bytes:
        """The reply's body. Raises `Invalid` with the service's own words if it refuses."""
        body = message if message is None or type(message) is bytes else orjson.dumps(message)
        try:
            reply = urllib3.request(
                method,
                self._url + route,
                body=body,
                headers=self._headers,
                retries=False,
                timeout=60,
            )
        except urllib3.exceptions.HTTPError:
            raise Invalid(
                f"nothing answers at {self._service}: is `qloop serve` running?"
            ) from None
        if reply.status < 400:
            return reply.data
        answer = self._json(reply.data)
        if reply.status == 401 and not self._headers:
            raise Invalid("the service needs a key: put one in the environment, as QLOOP_KEY")
        if reply.status == 403:
            raise Forbidden(answer["detail"])
        raise Invalid(answer.get("detail", f"the service answered {reply.status}"))

    def _json(self, body: bytes) -> Any:
        try:
            return orjson.loads(body)
        except orjson.JSONDecodeError:
            raise Invalid(f"{self._service} does not answer as qloop does") from None

    def settled(self, reply: Any) -> Any:
        """The policy's description, once the command that gave this reply has been carried out."""
        awaited = reply.get("awaited_revision", 0)
        if reply["revision"] < awaited:
            print(
                "It is logged, and waiting for the learner. Ctrl-C leaves it so.", file=sys.stderr
            )
        while reply["revision"] < awaited:
            time.sleep(0.2)
            reply = self.call("GET")
        return reply

    @contextmanager
    def socket(self) -> Iterator[ClientConnection]:
        address = f"ws{self._url.removeprefix('http')}/stream"
        try:
            with connect(
                address,
                additional_headers=self._headers,
                compression=None,
                max_queue=None,
                proxy=None,
            ) as connection:
                yield connection
        except (OSError, WebSocketException) as error:
            raise Invalid(f"lost the connection to {self._service}: {error}") from None

"""One request, as the front sees it."""

import asyncio
import re
from collections.abc import Iterable
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl

from ..api.calls import Call, Head
from ..api.replies import Reply
from ..operations.dispatch import OPERATIONS
from ..serving.worker import Worker

_ROUTE = re.compile(r"/v1/policies/([^/]+)/([a-z]+)/?")

# How long a client may stay silent in the middle of a request, or between two.
QUIET_SECONDS = 75.0
# How long a server that is stopping gives the requests in hand.
GRACE_SECONDS = 5
# Parsing a larger body would hold up the loop for more than a few milliseconds.
SMALL_BYTES = 2**18


class Disconnected(Exception):
    """The client has gone."""


class Connection:
    def __init__(self, worker: Worker, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.send = scope, send
        parts = ("method", "path", "query_string", "headers", "client", "http_version")
        self.head = head_of(*map(scope.get, parts))
        self.policy, self.last_part = route(self.head.path)
        self._worker, self._receive = worker, receive
        self._call: Call | None = None
        self._next: asyncio.Task[Any] | None = None
        self._heard = perf_counter()

    def call(self) -> Call:
        self._call = self._call or self._worker.auth.call(self.policy, self.head)
        return self._call

    async def ask_for_body(self) -> None:
        """Starts the next `read` without waiting for it."""
        self._next = asyncio.create_task(self._receive())
        await asyncio.sleep(0)

    async def read(self) -> tuple[bytes, bool]:
        """The next part of the body, and whether more is to come."""
        asked, self._next = self._next, None
        event = await (asked or self._receive())
        if event["type"] != "http.request":
            raise Disconnected
        self._heard = perf_counter()
        return event["body"], event["more_body"]

    async def reply(self, reply: Reply) -> None:
        body = reply.encoded()
        await self.begin(reply, reply.content_type, ("content-length", str(len(body))))
        await self.write(body, more=False)

    async def begin(self, reply: Reply, content_type: str, *more: tuple[str, str]) -> None:
        worker, counted = self._worker, self.last_part if self.last_part in OPERATIONS else "other"
        named = [("content-type", content_type), *reply.headers, *more, *worker.cors(self.head)]
        named += worker.record(counted, self._heard, self.head, self._call, reply)
        headers = [(name.encode(), value.encode("latin-1")) for name, value in named]
        await self.send({"type": "http.response.start", "status": reply.status, "headers": headers})

    async def write(self, body: bytes, more: bool = True) -> None:
        await self.send({"type": "http.response.body", "body": body, "more_body": more})


def route(path: str) -> tuple[str, str]:
    """The policy's name and the last part of the path, or two empty strings."""
    found = _ROUTE.fullmatch(path)
    return (found[1], found[2]) if found else ("", "")


def head_of(
    method: str,
    path: str,
    query: bytes,
    headers: Iterable[tuple[bytes, bytes]],
    client: Any,
    version: str,
) -> Head:
    named = {
        name.decode("latin-1").lower(): value.decode("latin-1").strip() for name, value in headers
    }
    arguments = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)) if query else {}
    return Head(method, path, arguments, named, client[0] if client else "", version)

"""One ASGI request."""

import asyncio
from typing import Any

import orjson

from ..api.calls import Call
from ..api.replies import Reply
from .requests import call_of, header_map


class Disconnected(Exception):
    """The client has gone."""


class Connection:
    def __init__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.receive, self.send = scope, receive, send
        self.headers = header_map(scope["headers"])
        self._next: asyncio.Task[Any] | None = None

    def call(self, policy: str) -> Call:
        return call_of(policy, self.scope["query_string"], self.headers)

    async def ask_for_body(self) -> None:
        """Starts the next `read` without waiting for it."""
        self._next = asyncio.create_task(self.receive())
        await asyncio.sleep(0)

    async def read(self) -> tuple[bytes, bool]:
        """The next part of the body, and whether more is to come."""
        asked, self._next = self._next, None
        event = await (asked or self.receive())
        if event["type"] != "http.request":
            raise Disconnected
        return event["body"], event["more_body"]

    async def reply(self, reply: Reply) -> None:
        """A whole reply; to a WebSocket, in place of accepting it."""
        body = orjson.dumps(reply.body, option=orjson.OPT_APPEND_NEWLINE)
        await self.begin(reply, reply.content_type, ("content-length", str(len(body))))
        await self.write(body, more=False)

    async def begin(self, reply: Reply, content_type: str, *more: tuple[str, str]) -> None:
        named = [("content-type", content_type), *reply.headers, *more]
        headers = [(name.encode(), value.encode("latin-1")) for name, value in named]
        await self._respond("start", status=reply.status, headers=headers)

    async def write(self, body: bytes, more: bool = True) -> None:
        await self._respond("body", body=body, more_body=more)

    async def _respond(self, part: str, **event: Any) -> None:
        prefix = "websocket." if self.scope["type"] == "websocket" else ""
        await self.send({"type": f"{prefix}http.response.{part}", **event})

"""Answering the hot routes straight from the HTTP parser's callbacks, with no task and no ASGI.

Any other request, and any that is large or queued behind another, is handed to uvicorn as if this
class had never seen it, and reaches `asgi.Front`.
"""

import asyncio
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..api.calls import Call, is_stream
from ..api.replies import Reply, problem_reply
from ..operations import OPERATIONS, Operation, answer
from .asgi import Front
from .requests import QUIET_SECONDS, SMALL_BYTES, call_of, header_map, route

_HEAD_BYTES = 2**16
_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b\n"
# Stands in for a reply that is still due, so that uvicorn queues the next request behind it.
_REPLY_DUE: Any = SimpleNamespace(response_complete=False)


class Shortcut(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._front: Front = self.app_state["front"]
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._length = b""
        self._head_bytes: int | None = None
        # The last request's head, and what it was found to ask for.
        self._last_head: tuple[bytes, list[tuple[bytes, bytes]]] | None = None
        self._last_asked: tuple[Operation, Call] | None = None
        self._continues = False
        # The body so far, while a request that is answered here is being read.
        self._body: bytes | None = None
        self._reply_due = False
        self._keep_alive = True
        self._active = False
        self._watch = self.loop.call_later(QUIET_SECONDS, self._close_if_quiet)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            # Counted from the second packet on, as the first may have carried an earlier body.
            self._head_bytes += len(data) if self._head_bytes else 1
            if self._head_bytes > _HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        self._url, self._headers, self._length = b"", [], b""

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) == 14 and name.lower() == b"content-length":
            self._length = value
        else:
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._active, self._head_bytes = True, None
        if (self._url, self._headers) != self._last_head:
            self._last_head = (self._url, self._headers)
            self._last_asked = self._asked()
        if (
            self._last_asked
            and self._length
            and int(self._length) <= SMALL_BYTES
            and self.parser.get_method() == b"POST"
            and self.parser.get_http_version() == "1.1"
            and not (self._reply_due or self.flow.write_paused)
            and (self.cycle is None or self.cycle.response_complete)
        ):
            self._body = b""
            self._keep_alive &= self.parser.should_keep_alive()
            if self._continues:
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        else:
            self._hand_over()

    def on_body(self, body: bytes) -> None:
        if self._body is None:
            super().on_body(body)
        else:
            self._body += body

    def on_message_complete(self) -> None:
        if self._body is None or self._last_asked is None:
            super().on_message_complete()
            return
        body, self._body, self._reply_due = self._body, None, True
        front = self._front
        front.turns.start(answer(front.worker, *self._last_asked, body), self._reply)

    def shutdown(self) -> None:
        self._front.closing.set()
        if self._reply_due or self._body is not None:
            self._keep_alive = False
        else:
            super().shutdown()

    def _asked(self) -> tuple[Operation, Call] | None:
        path, _, query = self._url.partition(b"?")
        policy, last_part = route(unquote(path))
        headers = header_map(self._headers)
        if last_part not in OPERATIONS or "upgrade" in headers or is_stream(headers):
            return None
        self._continues = headers.get("expect", "").lower() == "100-continue"
        try:
            return OPERATIONS[last_part], call_of(policy, query, headers)
        except Exception:
            return None  # `Front` will meet the same error, and reply with it.

    def _hand_over(self) -> None:
        if self._reply_due and not self.pipeline:
            self.cycle = _REPLY_DUE
        super().on_message_begin()
        super().on_url(self._url)
        for name, value in self._headers:
            super().on_header(name, value)
        if self._length:
            super().on_header(b"content-length", self._length)
        try:
            super().on_headers_complete()
        finally:
            if self.cycle is _REPLY_DUE:
                self.cycle = None  # type: ignore[assignment]

    def _reply(self, result: Reply | Exception) -> None:
        self._reply_due = False
        if self.transport.is_closing():
            return
        reply = result if type(result) is Reply else problem_reply(result)  # type: ignore[arg-type]
        body = orjson.dumps(reply.body)
        if reply.status == 200 and self._keep_alive and not reply.headers:
            self.transport.write(_OK % (len(body) + 1, body))
        else:
            self.transport.write(self._head(reply, len(body) + 1) + body + b"\n")
        if not self._keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()

    def _head(self, reply: Reply, length: int) -> bytes:
        lines = [
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}",
            f"content-type: {reply.content_type}",
            f"content-length: {length}",
            *(f"{name}: {value}" for name, value in reply.headers),
            *([] if self._keep_alive else ["connection: close"]),
        ]
        return "\r\n".join([*lines, "\r\n"]).encode("latin-1")

    def _close_if_quiet(self) -> None:
        if self.transport.get_protocol() is not self:
            return  # a WebSocket has taken over
        if (
            self._active
            or self._reply_due
            or not (self.cycle is None or self.cycle.response_complete)
        ):
            self._active = False
            self._watch = self.loop.call_later(QUIET_SECONDS, self._close_if_quiet)
        else:
            self.transport.abort()

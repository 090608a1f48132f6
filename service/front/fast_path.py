"""Answering the hot routes straight from the HTTP parser's callbacks, with no task and no ASGI.

Any other request, and any that is large or queued behind another, is handed to uvicorn as if this
class had never seen it, and reaches `asgi.Front`.
"""

import asyncio
from collections.abc import Iterable
from functools import partial
from http import HTTPStatus
from time import perf_counter
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ..api.calls import Call, Head
from ..api.replies import Problem, Reply
from ..operations.dispatch import OPERATIONS, admit_socket, answer
from ..serving.errors import problem_reply
from .asgi import Front
from .connection import GRACE_SECONDS, QUIET_SECONDS, SMALL_BYTES, head_of, route
from .websocket import WebSocket
from .websocket_session import WebSocketSession

_HEAD_BYTES = 2**16
# A connection's heads mostly differ only in their Content-Length.
_MOST_HEADS, _LONGEST_HEAD = 32, 1024
_NO_REQUEST = b"", b"", b""
# Stands in for a reply that is still due, so that uvicorn queues the next request behind it.
_REPLY_DUE: Any = SimpleNamespace(response_complete=False)


class _Request(msgspec.Struct, frozen=True):
    """All that follows from a request's head. A client's next head is usually the same."""

    head: Head
    operation: str
    call: Call
    # The usual reply, with places for its length and its body.
    template: bytes
    continues: bool


class FastPath(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._front: Front = self.app_state["front"]
        self._worker = self._front.worker
        # The URL's pieces, and then the headers other than Content-Length.
        self._head: list[Any] = []
        self._length = b""
        self._head_bytes: int | None = None
        self._last_head: list[Any] = []
        self._last_request: _Request | None = None
        # Heads that came whole with their bodies, and need no parsing when they come again.
        self._parsed: dict[bytes, tuple[_Request, int]] = {}
        # Whether the parser is between requests, and the body that it has just completed.
        self._between = True
        self._latest: bytes | None = None
        # The body so far, while a request that is answered here is being read.
        self._body: bytes | None = None
        # The request whose reply is due, and when its body was complete.
        self._due: _Request | None = None
        self._came = 0.0
        self._keep_alive = True
        self._active, self._unsent = False, 0
        self._watch = self.loop.call_later(QUIET_SECONDS, self._close_if_quiet)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self.timeout_keep_alive_task is not None:
            self._unset_keepalive_if_required()
        head, _, body = data.partition(b"\r\n\r\n") if self._between else _NO_REQUEST
        if (known := self._parsed.get(head)) and known[1] == len(body) and self._is_free():
            self._active = True
            self._answer(known[0], body)
            return
        self._latest = None
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if body and self._latest == body and self._last_request and self._between:
            if len(self._parsed) >= _MOST_HEADS or len(head) > _LONGEST_HEAD:
                self._parsed.clear()
            else:
                self._parsed[head] = self._last_request, len(body)
        if self._head_bytes is not None:
            # Counted from the second packet on, as the first may have carried an earlier body.
            self._head_bytes += len(data) if self._head_bytes else 1
            if self._head_bytes > _HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_message_begin(self) -> None:
        self._head, self._length, self._head_bytes, self._between = [b""], b"", 0, False

    def on_url(self, url: bytes) -> None:
        self._head[0] += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) == 14 and name.lower() == b"content-length":
            self._length = value
        elif self._head_bytes is not None:  # and not a chunked body's trailer
            self._head.append((name, value))

    def on_headers_complete(self) -> None:
        self._active, self._head_bytes, parser = True, None, self.parser
        if parser.should_upgrade():
            return
        if parser.get_method() != b"POST" or not parser.should_keep_alive():
            self._hand_over()
            return
        if self._head != self._last_head or self._last_request is None:
            self._last_head, self._last_request = self._head, self._request()
        if (
            self._last_request
            and self._length
            and int(self._length) <= SMALL_BYTES
            and self._is_free()
        ):
            self._body = b""
            if self._last_request.continues:
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        else:
            self._hand_over()

    def on_body(self, body: bytes) -> None:
        if self._body is None:
            super().on_body(body)
        else:
            self._body += body

    def on_message_complete(self) -> None:
        body, request, self._between = self._body, self._last_request, True
        if body is None or request is None:
            if not self.parser.should_upgrade():
                super().on_message_complete()
            return
        self._body, self._latest = None, body
        self._answer(request, body)

    def _is_free(self) -> bool:
        """Whether a reply may be written at once."""
        cycle = self.cycle
        return not (self._due or self.flow.write_paused) and (not cycle or cycle.response_complete)

    def _answer(self, request: _Request, body: bytes) -> None:
        self._due, self._came = request, perf_counter()
        operation = answer(self._worker, request.operation, request.call, body)
        self._front.batcher.start(operation, self._reply)

    def shutdown(self) -> None:
        self._front.closing.set()
        if self._due or self._body is not None:
            self._keep_alive = False
        else:
            super().shutdown()

    def _upgrade(self, rest: bytes) -> None:
        head = self._parsed_head()
        if head.headers.get("upgrade", "").lower() == "websocket":
            self._open_websocket(head)
        elif head.method == "CONNECT":
            self.send_400_response("Invalid HTTP request received.")
        else:
            # Java and curl offer HTTP/2 this way. The parser has stopped before the body, so the
            # request is parsed again without the offer.
            headers = [pair for pair in self._head[1:] if pair[0].lower() != b"upgrade"]
            headers += [(b"content-length", self._length)] * bool(self._length)
            start = b"%b %b HTTP/1.1\r\n" % (head.method.encode(), self._head[0])
            self.parser = httptools.HttpRequestParser(self)
            self.data_received(
                b"".join([start, *(b"%b: %b\r\n" % pair for pair in headers), b"\r\n", rest])
            )

    def _open_websocket(self, head: Head) -> None:
        front = self._front
        policy, last_part = route(head.path)

        def admitted(trusted: bool | Exception) -> None:
            if isinstance(trusted, Exception):
                self._keep_alive = False
                self._write(None, head, None, problem_reply(trusted))
                self.transport.close()
            elif not self.transport.is_closing():
                self.connections.discard(self)
                self._watch.cancel()
                self._unset_keepalive_if_required()
                session = partial(WebSocketSession, front.worker, front.batcher, head, policy)
                WebSocket(session, self.connections, trusted).take_over(self.transport, head)

        if last_part == "stream":
            front.batcher.start(admit_socket(front.worker, policy, head), admitted)
        else:
            admitted(Problem(404, "the WebSocket is at /v1/policies/{name}/stream"))

    def _parsed_head(self) -> Head:
        path, _, query = self._head[0].partition(b"?")
        method, version = self.parser.get_method().decode(), self.parser.get_http_version()
        return head_of(method, unquote(path), query, self._head[1:], self.client, version)

    def _request(self) -> _Request | None:
        head = self._parsed_head()
        policy, operation = route(head.path)
        plain = (
            head.http_version == "1.1" and "upgrade" not in head.headers and not head.is_stream()
        )
        if operation not in OPERATIONS or not plain or self._worker.settings.log_requests:
            return None
        try:
            call = self._worker.auth.call(policy, head)
        except Exception:
            return None  # `Front` will meet the same error, and reply with it.
        usual = _head_text(Reply({}), self._worker.cors(head)).replace(b"%", b"%%")
        continues = head.headers.get("expect", "").lower() == "100-continue"
        return _Request(head, operation, call, usual + b"content-length: %d\r\n\r\n%b", continues)

    def _hand_over(self) -> None:
        if self._due and not self.pipeline:
            self.cycle = _REPLY_DUE
        super().on_message_begin()
        super().on_url(self._head[0])
        for name, value in self._head[1:]:
            super().on_header(name, value)
        if self._length:
            super().on_header(b"content-length", self._length)
        try:
            super().on_headers_complete()
        finally:
            if self.cycle is _REPLY_DUE:
                self.cycle = None  # type: ignore[assignment]

    def _reply(self, reply: Reply) -> None:
        request, self._due = self._due, None
        assert request
        if self.transport.is_closing():
            return
        if reply.status == 200 and self._keep_alive:
            body = reply.encoded()
            self.transport.write(request.template % (len(body), body))
            self._worker.record(request.operation, self._came, request.head, request.call, reply)
        else:
            self._last_request, self._parsed = None, {}  # the keys may have changed
            self._write(request.operation, request.head, request.call, reply)
        if not self._keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()

    def _write(self, counted: str | None, head: Head, call: Call | None, reply: Reply) -> None:
        worker, body = self._worker, reply.encoded()
        headers = [*worker.cors(head), *worker.record(counted, self._came, head, call, reply)]
        headers.append(("content-length", str(len(body))))
        if not self._keep_alive:
            headers.append(("connection", "close"))
        self.transport.write(_head_text(reply, headers) + b"\r\n" + body)

    def _close_if_quiet(self) -> None:
        unsent, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        busy = self._active or self._due or not (self.cycle is None or self.cycle.response_complete)
        if (unsent != self._unsent) if self._unsent else busy:
            self._active = False
            self._watch = self.loop.call_later(QUIET_SECONDS, self._close_if_quiet)
        else:
            self.transport.abort()


UVICORN_OPTIONS: dict[str, Any] = {
    "http": FastPath,
    "ws": "none",
    "lifespan": "on",
    "access_log": False,
    "log_config": None,
    "proxy_headers": False,
    "server_header": False,
    "timeout_keep_alive": QUIET_SECONDS,
    "timeout_graceful_shutdown": GRACE_SECONDS,
}


def _head_text(reply: Reply, more: Iterable[tuple[str, str]]) -> bytes:
    headers = [("content-type", reply.content_type), *reply.headers, *more]
    status = f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n"
    return "".join([status, *(f"{name}: {value}\r\n" for name, value in headers)]).encode("latin-1")

"""The WebSocket's frames, which picows parses, on a connection that uvicorn accepted."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import picows
from picows import WSCloseCode, WSFrame, WSMsgType, WSTransport

from ..api import limits
from ..api.calls import Head
from .websocket_session import Socket, WebSocketSession

_HANDSHAKE_HEADERS = ("upgrade", "connection", "sec-websocket-key", "sec-websocket-version")
# How long a client that must bring a key has to do so, and one that is told to close has to agree.
_INTRODUCTION_SECONDS, _CLOSE_SECONDS = 10, 1
_PING_SECONDS = 30
_DATA = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.CONTINUATION)


class WebSocket(picows.WSListener):
    backed_up = False
    _reading = True
    _client_closed = False

    def __init__(
        self, session: Callable[[Socket], WebSocketSession], connections: set[Any], trusted: bool
    ) -> None:
        """`connections` are those that the server shuts down, and waits for, when it stops."""
        self._session, self._connections, self._trusted = session(self), connections, trusted
        self._fragments = bytearray()

    def take_over(self, transport: asyncio.Transport, head: Head) -> None:
        protocol = picows.picows.WSProtocol(  # type: ignore[attr-defined]
            host_port=None,
            ws_path=None,
            is_client_side=False,
            ws_listener_factory=lambda _request: self,
            logger=logging.getLogger("picows"),
            disconnect_on_exception=True,
            websocket_handshake_timeout=5,
            enable_auto_ping=True,
            auto_ping_idle_timeout=_PING_SECONDS,
            auto_ping_reply_timeout=_PING_SECONDS,
            auto_ping_strategy=picows.WSAutoPingStrategy.PING_WHEN_IDLE,
            enable_auto_pong=True,
            max_frame_size=limits.LINE_BYTES,
            extra_headers=None,
            read_buffer_init_size=4096,
        )
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
        lines = [f"{name}: {head.headers.get(name, '')[:200]}\r\n" for name in _HANDSHAKE_HEADERS]
        request = f"GET / HTTP/1.1\r\n{''.join(lines)}\r\n".encode("latin-1")
        protocol.get_buffer(-1)[: len(request)] = request
        protocol.buffer_updated(len(request))

    def on_ws_connected(self, transport: WSTransport) -> None:
        self._transport = transport
        self._connections.add(self)
        if not self._trusted:
            asyncio.get_running_loop().call_later(_INTRODUCTION_SECONDS, self._close_if_unknown)

    def on_ws_disconnected(self, transport: WSTransport) -> None:
        self._connections.discard(self)
        self.backed_up = False
        self._session.hung_up()

    def on_ws_frame(self, transport: WSTransport, frame: WSFrame) -> None:
        kind = frame.msg_type
        # picows hands on a frame that it has refused for its size.
        if kind in _DATA and frame.payload_size <= limits.LINE_BYTES:
            if frame.fin and not self._fragments:
                self._session.received(frame.get_payload_as_bytes())
                return
            self._fragments += frame.get_payload_as_bytes()
            if len(self._fragments) > limits.LINE_BYTES:
                self._fragments.clear()
                self._session.finish(WSCloseCode.MESSAGE_TOO_BIG.value)
            elif frame.fin:
                message, self._fragments = bytes(self._fragments), bytearray()
                self._session.received(message)
        elif kind == WSMsgType.CLOSE:
            self._client_closed = True
            if transport.is_close_frame_sent:
                transport.disconnect()
            self._session.hung_up()

    def pause_writing(self) -> None:
        self.backed_up = True

    def resume_writing(self) -> None:
        self.backed_up = False
        self._session.advance()

    def shutdown(self) -> None:
        self._session.finish()

    def send(self, text: bytes) -> None:
        self._transport.send(WSMsgType.TEXT, text)
        if not self._reading:  # so a pong cannot be heard
            self._transport.notify_user_specific_pong_received()

    def set_reading(self, wanted: bool) -> None:
        self._reading, transport = wanted, self._transport.underlying_transport
        if not transport.is_closing():
            (transport.resume_reading if wanted else transport.pause_reading)()

    def close(self, code: int) -> None:
        if not (self._transport.is_close_frame_sent or self._transport.is_disconnected):
            # Reading on until the client agrees: unread input would make closing lose the replies.
            self.set_reading(True)
            self._transport.send_close(WSCloseCode(code))
            if self._client_closed:
                self._transport.disconnect()
            asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._transport.disconnect, False)

    def _close_if_unknown(self) -> None:
        if self._session.call is None:
            self._session.finish(WSCloseCode.POLICY_VIOLATION.value)

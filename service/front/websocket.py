"""The WebSocket: messages are worked on together, and answered in the order they came."""

from collections import deque
from functools import partial
from typing import Any

import msgspec
import orjson
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from ..api.calls import Call
from ..api.replies import Reply, problem_reply
from ..operations import answer_message
from ..serving.policies import Served
from ..serving.worker import Worker
from .connection import Connection
from .turns import Turns

# How much may be unanswered before reading stops. A message counts for one, plus one a kilobyte.
_WINDOW = 4096


class Conversation:
    """One connection's messages and replies."""

    def __init__(self, worker: Worker, turns: Turns, call: Call, socket: "Socket") -> None:
        self._worker, self._turns, self._socket = worker, turns, socket
        self._call = msgspec.structs.replace(call, wait=call.wait or "stored", idempotency_key=None)
        self._waiting: deque[bytes] = deque()
        # For each message begun, in order: its weight, and its reply once there is one.
        self._begun: deque[list[Any]] = deque()
        self._weight = 0
        self._finding = self._advancing = self._closing = False

    def received(self, message: bytes) -> None:
        if not self._closing:
            self._waiting.append(message)
            self.advance()

    def finish(self) -> None:
        """Answers what has been begun, and closes."""
        self._closing = True
        self._waiting.clear()
        self.advance()

    def advance(self) -> None:
        """Sends the replies that are due, and begins the messages that there is room for."""
        if self._advancing:
            return
        self._advancing = True
        begun, waiting, socket = self._begun, self._waiting, self._socket
        while True:
            while begun and begun[0][1] is not None:
                weight, reply = begun.popleft()
                self._weight -= weight
                socket.send_text(orjson.dumps(reply.body))
            full = begun if self._call.wait == "applied" else self._weight >= _WINDOW
            if not waiting or full or self._finding or socket.backed_up:
                break
            if served := self._worker.policies.at_hand(self._call.policy):
                self._begin(served)
            else:
                # No later message is begun meanwhile, so that they reach the log in order.
                self._finding = True
                self._turns.start(self._worker.policies.find(self._call.policy), self._found)
        self._advancing = False
        if self._closing and not begun:
            socket.close_going_away()
        else:
            socket.set_reading(not waiting)

    def _found(self, served: Served | Exception) -> None:
        self._finding = False
        if self._waiting:
            self._begin(served)
        self.advance()

    def _begin(self, served: Served | Exception) -> None:
        message = self._waiting.popleft()
        place: list[Any] = [1 + len(message) // 1024, None]
        self._begun.append(place)
        self._weight += place[0]
        if isinstance(served, Exception):
            self._done(place, served)
        else:
            operation = answer_message(self._worker, served, self._call, message)
            self._turns.start(operation, partial(self._done, place))

    def _done(self, place: list[Any], result: Reply | Exception) -> None:
        place[1] = problem_reply(result) if isinstance(result, Exception) else result
        self.advance()


class Socket(WebSocketsSansIOProtocol):
    """uvicorn's WebSocket, with its messages going to a conversation rather than through ASGI."""

    conversation: Conversation | None = None
    backed_up = False

    def handle_connect(self, event: Any) -> None:
        self.app_state = {**self.app_state, "socket": self}
        super().handle_connect(event)

    def send_receive_event_to_app(self) -> None:
        message, self.frames = b"".join(self.frames), []
        if self.conversation:
            self.conversation.received(message)

    def send_text(self, text: bytes) -> None:
        if not (self.close_sent or self.transport.is_closing() or self.conn.close_rcvd):
            self.conn.send_text(text)
            self.transport.write(b"".join(self.conn.data_to_send()))

    def set_reading(self, wanted: bool) -> None:
        if wanted == self.read_paused and not self.transport.is_closing():
            self.read_paused = not wanted
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def pause_writing(self) -> None:
        self.backed_up = True

    def resume_writing(self) -> None:
        self.backed_up = False
        if self.conversation:
            self.conversation.advance()

    def shutdown(self) -> None:
        if self.conversation:
            self.conversation.finish()
        else:
            super().shutdown()

    def close_going_away(self) -> None:
        if not self.transport.is_closing():
            super().shutdown()


async def serve_websocket(
    worker: Worker, turns: Turns, connection: Connection, policy: str
) -> None:
    await connection.receive()
    call, socket = connection.call(policy), connection.scope["state"]["socket"]
    await turns.future(worker.policies.find(policy))
    await connection.send({"type": "websocket.accept"})
    socket.conversation = Conversation(worker, turns, call, socket)
    await connection.receive()  # only the disconnection comes this way

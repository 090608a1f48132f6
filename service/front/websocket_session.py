"""A WebSocket's messages: they are worked on together, and answered in the order they came."""

from collections import deque
from functools import partial
from time import perf_counter
from typing import Any, Protocol

import msgspec

from ..api.calls import Call, Head
from ..api.replies import Reply
from ..operations.dispatch import answer_message, introduction
from ..serving.errors import problem_reply
from ..serving.registry import Served
from ..serving.worker import Worker, find
from .batcher import Batcher

# How much may be unanswered before reading stops. A message counts for one, plus one a kilobyte.
_WINDOW = 4096
_DONE, _GOING_AWAY, _REFUSED = 1000, 1012, 1008


class Socket(Protocol):
    """What a session needs of its socket."""

    backed_up: bool

    def send(self, text: bytes) -> None: ...
    def set_reading(self, wanted: bool) -> None: ...
    def close(self, code: int) -> None: ...


class WebSocketSession:
    def __init__(
        self, worker: Worker, batcher: Batcher, head: Head, policy: str, socket: Socket
    ) -> None:
        self._worker, self._batcher, self._socket = worker, batcher, socket
        self._head, self._policy = head, policy
        # None until the first message, which may bring the key.
        self.call: Call | None = None
        self._waiting: deque[bytes] = deque()
        # For each message begun, in order: its weight, when it came, and its reply or None.
        self._begun: deque[list[Any]] = deque()
        self._weight, self._window = 0, _WINDOW
        self._finding = self._advancing = self._paused = False
        self._closing = 0

    def received(self, message: bytes) -> None:
        if self._closing:
            return
        if self.call is None:
            self._introduce(message)
        else:
            self._waiting.append(message)
            self.advance()

    def finish(self, code: int = _GOING_AWAY) -> None:
        """Answers what has been begun, and closes."""
        self._waiting.clear()
        self.hung_up(code)

    def hung_up(self, code: int = _DONE) -> None:
        """Nothing more will come. All that has come is still worked on."""
        self._closing = self._closing or code
        self.advance()

    def advance(self) -> None:
        """Sends the replies that are due, and begins the messages that fit in the window."""
        if self._advancing:
            return
        self._advancing = True
        begun, waiting, socket, worker = self._begun, self._waiting, self._socket, self._worker
        while True:
            while begun and begun[0][2] is not None:
                weight, came, reply = begun.popleft()
                self._weight -= weight
                worker.record("stream", came, self._head, self.call, reply)
                socket.send(reply.encoded())
            if not waiting or self._weight >= self._window or self._finding or socket.backed_up:
                break
            if served := worker.registry.at_hand(self._policy):
                self._begin(served)
            else:
                # No later message is begun meanwhile, so that they reach the log in order.
                assert self.call
                self._finding = True
                self._batcher.start(find(worker, self.call), self._found)
        self._advancing = False
        if self._closing and not (begun or waiting):
            socket.close(self._closing)
        elif self._paused != bool(waiting):
            self._paused = bool(waiting)
            socket.set_reading(not waiting)

    def _introduce(self, first: bytes) -> None:
        try:
            secret, message = introduction(first)
            call = self._worker.auth.call(self._policy, self._head, secret)
        except Exception as error:
            self._socket.send(problem_reply(error).encoded())
            self.finish(_REFUSED)
            return
        self.call = msgspec.structs.replace(call, wait=call.wait or "stored", idempotency_key=None)
        if call.wait == "applied":
            self._window = 1  # so that each message sees the effect of the one before
        if message is None:
            self._socket.send(b'{"authorized":true}')
        else:
            self.received(message)

    def _found(self, served: Served | Exception) -> None:
        self._finding = False
        if self._waiting:
            self._begin(served)
        self.advance()

    def _begin(self, served: Served | Exception) -> None:
        message = self._waiting.popleft()
        place: list[Any] = [1 + len(message) // 1024, perf_counter(), None]
        self._begun.append(place)
        self._weight += place[0]
        if isinstance(served, Exception):
            self._done(place, problem_reply(served))
        else:
            assert self.call
            operation = answer_message(self._worker, served, self.call, message)
            self._batcher.start(operation, partial(self._done, place))

    def _done(self, place: list[Any], reply: Reply) -> None:
        place[2] = reply
        if reply.status == 401:
            self.finish(_REFUSED)
        self.advance()

"""Load that wrk cannot make: WebSockets, and requests at fixed times."""

import asyncio
import json
import time
from collections.abc import Callable, Mapping
from typing import Any

import picows
import uvloop


class _Caller(picows.WSListener):
    def __init__(self, answered: Callable[["_Caller"], None]) -> None:
        self._answered, self.sent = answered, 0
        self.due: list[float] = []

    def on_ws_connected(self, transport: picows.WSTransport) -> None:
        self.transport = transport

    def on_ws_frame(self, transport: picows.WSTransport, frame: picows.WSFrame) -> None:
        if frame.msg_type == picows.WSMsgType.TEXT:
            self.reply = frame.get_payload_as_bytes()
            self._answered(self)

    def send(self, message: bytes) -> None:
        self.sent += 1
        self.transport.send(picows.WSMsgType.TEXT, message)


async def _callers(
    url: str, headers: Mapping[str, str], count: int, answered: Callable[[_Caller], None]
) -> list[_Caller]:
    address = url.replace("http", "ws", 1)
    return [
        (await picows.ws_connect(lambda: _Caller(answered), address, extra_headers=headers))[1]
        for _ in range(count)
    ]


def flat_out(
    url: str, message: bytes, headers: Mapping[str, str], connections: int, seconds: float
) -> float:
    """Replies a second, with one message under way on each connection."""

    async def run() -> float:
        callers = await _callers(url, headers, connections, lambda caller: caller.send(message))
        for caller in callers:
            caller.send(message)
        await asyncio.sleep(seconds)
        for caller in callers:
            assert b'"action"' in caller.reply, caller.reply
            caller.transport.disconnect(False)
        return sum(caller.sent - 1 for caller in callers) / seconds

    return uvloop.run(run())


def paced(
    url: str,
    message: Callable[[int, int], bytes],
    headers: Mapping[str, str],
    players: int,
    rate: int,
    seconds: int,
) -> tuple[list[float], int]:
    """Each player sends at its own fixed times. Gives latencies from those times, and refusals."""
    latencies, refused = [], []

    def answered(caller: _Caller) -> None:
        latencies.append(time.perf_counter() - caller.due.pop(0))
        if b'"status"' in caller.reply:
            refused.append(caller.reply)

    async def run() -> None:
        callers = await _callers(url, headers, players, answered)
        began = time.perf_counter()
        for number in range(players * rate * seconds):
            due = began + number / (players * rate)
            while time.perf_counter() < due:
                await asyncio.sleep(0)
            caller = callers[number % players]
            caller.due.append(due)
            caller.send(message(number % players, caller.sent))
        while any(caller.due for caller in callers):
            await asyncio.sleep(0.01)
        for caller in callers:
            caller.transport.disconnect(False)

    uvloop.run(run())
    return latencies, len(refused)


def paced_http(
    policy: Any, query: Any, rate: int, seconds: int, transitions: list[Any]
) -> list[float]:
    """Latencies of `/act` from fixed times, with the transitions posted 40 times a second."""

    def request(route: str, message: Any) -> bytes:
        body, headers = json.dumps(message).encode(), policy.client.headers.items()
        lines = [f"Content-Length: {len(body)}", *(f"{name}: {value}" for name, value in headers)]
        return bytes(policy.head(route, *lines) + body)

    act, post, latencies = (
        request("/act", query),
        request("/transitions?wait=stored", transitions),
        [],
    )
    with policy.connect() as player, policy.connect() as feeder:
        began = time.perf_counter()
        for number in range(rate * seconds):
            due = began + number / rate
            while time.perf_counter() < due:
                pass
            player.sendall(act)
            assert player.recv(4096).startswith(b"HTTP/1.1 200")
            latencies.append(time.perf_counter() - due)
            if transitions and number % (rate // 40) == 0:
                feeder.sendall(post)
    return latencies

"""Running operations on the event loop. Those in one turn of it share a forward pass."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from ...models.networks.network import Network
from ..serving.coroutines import Pass, Wait, Waits

T = TypeVar("T")
# Called with the operation's result, or with the exception that ended it.
Done = Callable[[Any], None]
_Paused = tuple[Waits[Any], Done]
_WaitKey = tuple[Future[Any], float]

# A pass of more multiplications than this, a few milliseconds' worth, runs on a thread.
_HEAVY_PASS = 200_000_000
_MOST_AT_ONCE = 8


class Batcher:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._passes: dict[Network, list[tuple[Pass, Waits[Any], Done]]] = {}
        # How many passes in a row were joined by nobody, and how many more will not wait for that.
        self._lone = self._at_once = 0
        self._waits: dict[_WaitKey, tuple[asyncio.TimerHandle, list[_Paused]]] = {}

    def start(self, operation: Waits[Any], done: Done, result: Any = None) -> None:
        """Runs the operation as far as it can go now, and the rest when it can."""
        try:
            if isinstance(result, Exception):
                need = operation.throw(result)
            else:
                need = operation.send(result)
        except StopIteration as stop:
            done(stop.value)
        except Exception as error:
            done(error)
        else:
            if type(need) is Pass:
                if joined := self._passes.get(need.network):
                    joined.append((need, operation, done))
                elif self._at_once:
                    self._at_once -= 1
                    self._run_pass([(need, operation, done)])
                else:
                    self._passes[need.network] = [(need, operation, done)]
                    self._loop.call_soon(self._run_shared_pass, need.network)
            elif type(need) is Wait:
                self._wait(need, operation, done)

    def future(self, operation: Waits[T]) -> "asyncio.Future[T]":
        """`start`, for coroutines."""
        future = self._loop.create_future()

        def done(result: Any) -> None:
            if future.cancelled():
                return
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)

        self.start(operation, done)
        return future

    def _run_shared_pass(self, network: Network) -> None:
        joined = self._passes.pop(network)
        self._lone = self._lone + 1 if len(joined) == 1 else 0
        self._at_once = min(self._lone, _MOST_AT_ONCE) if self._lone > 2 else 0
        self._run_pass(joined)

    def _run_pass(self, joined: list[tuple[Pass, Waits[Any], Done]]) -> None:
        network = joined[0][0].network
        states = [need.states for need, _, _ in joined]
        work = sum(map(len, states)) // network.states.bytes_each * network.multiplications
        if work < _HEAVY_PASS and network.module is None:
            self._share_out(_q_array(network, states), joined)
        else:
            values = self._loop.run_in_executor(None, _q_array, network, states)
            values.add_done_callback(lambda _: self._share_out(values.result(), joined))

    def _share_out(self, values: Any, joined: list[tuple[Pass, Waits[Any], Done]]) -> None:
        if isinstance(values, Exception):
            for _, operation, done in joined:
                self.start(operation, done, values)
            return
        at, rows = 0, values.tolist() if len(values) == len(joined) else None
        for need, operation, done in joined:
            if need.count is None:
                self.start(operation, done, rows[at] if rows else values[at].tolist())
            else:
                self.start(operation, done, values[at : at + need.count])
            at += need.count or 1

    def _wait(self, need: Wait, operation: Waits[Any], done: Done) -> None:
        # Operations that wait for one future, as those of a group commit do, share a wake-up.
        key = (need.future, need.seconds)
        if key not in self._waits:
            self._waits[key] = (self._loop.call_later(need.seconds, self._wake, key), [])
            need.future.add_done_callback(lambda _: self._wake_from_thread(key))
            if need.start:
                self._loop.call_soon(need.start)
        self._waits[key][1].append((operation, done))

    def _wake_from_thread(self, key: _WaitKey) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._wake, key)

    def _wake(self, key: _WaitKey) -> None:
        if key in self._waits:
            (timer, paused), future = self._waits.pop(key), key[0]
            timer.cancel()
            result = (future.exception() or future.result()) if future.done() else TimeoutError()
            for operation, done in paused:
                self.start(operation, done, result)


def _q_array(network: Network, states: list[bytes]) -> Any:
    try:
        return network.q_array(states)
    except Exception as error:
        return error

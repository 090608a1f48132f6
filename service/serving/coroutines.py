"""How an operation waits without knowing whether a thread or an event loop runs it.

An operation is a generator. It yields what it needs, and whoever runs it sends the result back:
`run` by blocking, and the front by turning to other requests in the meantime.
"""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec

from ...models.networks.network import Network

T = TypeVar("T")


class Wait(msgspec.Struct):
    """Needs the future's result. Raises its exception, or TimeoutError after `seconds`."""

    future: Future[Any]
    seconds: float
    # Sets the work going. It is put off to the end of a loop turn, so that others can join it.
    start: Callable[[], None] | None = None


class Pass(msgspec.Struct, gc=False):
    """Needs a network's Q-values, from a forward pass that may be shared with others.

    For one state, when `count` is None, they come as a list; for `count` states, as an array.
    """

    network: Network
    states: bytes
    count: int | None = None


Waits = Generator[Wait | Pass, Any, T]


def run(operation: Waits[T]) -> T:
    """Runs an operation to its end on this thread."""
    try:
        need = next(operation)
        result: Any
        while True:
            try:
                if isinstance(need, Pass):
                    result = need.network.q_array([need.states])
                    result = result[0].tolist() if need.count is None else result
                else:
                    if need.start:
                        need.start()
                    result = need.future.result(need.seconds)
            except Exception as error:
                need = operation.throw(error)
            else:
                need = operation.send(result)
    except StopIteration as stop:
        outcome: T = stop.value
        return outcome


def refused(error: Exception) -> Future[Any]:
    """A future that has failed already."""
    future: Future[Any] = Future()
    future.set_exception(error)
    return future


def pause(seconds: float) -> Waits[None]:
    try:
        yield Wait(Future(), seconds)
    except TimeoutError:
        return

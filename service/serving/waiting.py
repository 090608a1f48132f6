"""How an operation waits without knowing whether a thread or an event loop runs it.

An operation is a generator. It yields what it needs, and whoever runs it sends the result back:
`run` by blocking, and the front by turning to other requests in the meantime.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec

from ...models.network import Network
from ...models.spaces import State

T = TypeVar("T")


class Wait(msgspec.Struct):
    """Needs the future's result. Raises its exception, or TimeoutError after `seconds`."""

    future: Future[Any]
    seconds: float


class Pass(msgspec.Struct):
    """Needs the network's Q-values for the states, which may share a forward pass with others."""

    network: Network
    states: Sequence[State]


Waits = Generator[Wait | Pass, Any, T]


def run(operation: Waits[T]) -> T:
    """Runs an operation to its end on this thread."""
    try:
        need = next(operation)
        while True:
            try:
                if isinstance(need, Pass):
                    result = need.network.q_values(need.states)
                else:
                    result = need.future.result(need.seconds)
            except Exception as error:
                need = operation.throw(error)
            else:
                need = operation.send(result)
    except StopIteration as stop:
        outcome: T = stop.value
        return outcome


def pause(seconds: float) -> Waits[None]:
    try:
        yield Wait(Future(), seconds)
    except TimeoutError:
        return

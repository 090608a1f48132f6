"""What the service does, whichever door a request came through."""

from collections.abc import Callable
from typing import Any

from ...models.errors import Invalid, shown, unknown_name
from ..api.bodies import read_json
from ..api.calls import Call
from ..api.replies import Reply
from ..serving.policies import Served
from ..serving.waiting import Waits
from ..serving.worker import Worker
from . import act, ingest, step

Operation = Callable[[Worker, Served, Call, Any], Waits[Reply]]

# By their route's last part, which is also their `op` on a WebSocket.
OPERATIONS: dict[str, Operation] = {
    "act": act.act,
    "q": act.q,
    "step": step.step,
    "transitions": ingest.transitions,
}


def answer(worker: Worker, operation: Operation, call: Call, body: bytes) -> Waits[Reply]:
    served = worker.policies.at_hand(call.policy) or (yield from worker.policies.find(call.policy))
    return (yield from operation(worker, served, call, read_json(body)))


def answer_message(worker: Worker, served: Served, call: Call, body: bytes) -> Waits[Reply]:
    """For a message that names its own operation, as those on a WebSocket do."""
    message = read_json(body)
    if type(message) is not dict:
        raise Invalid(f"expected a JSON object with an op, got {shown(message)}")
    name = message.pop("op", None)
    if type(name) is not str or name not in OPERATIONS:
        raise Invalid(unknown_name("op", name if type(name) is str else "", OPERATIONS), "op")
    return (yield from OPERATIONS[name](worker, served, call, message))

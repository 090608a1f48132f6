"""What the service does, whichever door a request came through."""

from collections.abc import Callable
from typing import Any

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

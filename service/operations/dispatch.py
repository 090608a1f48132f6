"""From a game's request to the operation that answers it."""

from collections.abc import Callable
from typing import Any

import orjson

from ...models.errors import Invalid, shown, unknown_name
from ..api.access import ACT, LEARN
from ..api.bodies import read_json
from ..api.calls import Call, Head
from ..api.replies import Problem, Reply
from ..serving.coroutines import Waits
from ..serving.errors import problem_reply
from ..serving.registry import Served
from ..serving.worker import Worker, find
from . import act, ingest, play, step

Operation = Callable[[Worker, Served, Call, Any], Waits[Reply]]

# With the role that each needs, by its route's last part, which is also its `op` on a WebSocket.
OPERATIONS: dict[str, tuple[Operation, int]] = {
    "act": (act.act, ACT),
    "q": (act.q, ACT),
    "play": (play.play, ACT),
    "step": (step.step, LEARN),
    "transitions": (ingest.transitions, LEARN),
}


def answer(worker: Worker, name: str, call: Call, body: bytes) -> Waits[Reply]:
    """Never raises: a refusal is a reply too."""
    operation, role = OPERATIONS[name]
    try:
        worker.auth.keyring.check(call.grant, role, call.policy)
        served = worker.registry.at_hand(call.policy) or (yield from find(worker, call))
        return (yield from operation(worker, served, call, read_json(body)))
    except Exception as error:
        return problem_reply(error)


def answer_message(worker: Worker, served: Served, call: Call, body: bytes) -> Waits[Reply]:
    """`answer`, for a message that names its own operation, as those on a WebSocket do."""
    try:
        message = read_json(body)
        if type(message) is not dict:
            raise Invalid(f"expected a JSON object with an op, got {shown(message)}")
        name = message.pop("op", None)
        if type(name) is not str or name not in OPERATIONS:
            raise Invalid(unknown_name("op", name if type(name) is str else "", OPERATIONS), "op")
        operation, role = OPERATIONS[name]
        worker.auth.keyring.check(call.grant, role, call.policy)
        return (yield from operation(worker, served, call, message))
    except Exception as error:
        return problem_reply(error)


def admit_socket(worker: Worker, policy: str, head: Head) -> Waits[bool]:
    """Whether the client is known already. A browser can bring its key only in a first message."""
    if worker.auth.keyring.by_digest and not head.secret():
        return False
    yield from find(worker, worker.auth.call(policy, head))
    return True


def introduction(first: bytes) -> tuple[str | None, bytes | None]:
    """The key in a WebSocket's first message, and the rest of it if that asks for anything."""
    try:
        message = read_json(first)
    except Problem:
        return None, first
    if type(message) is not dict or "key" not in message:
        return None, first
    secret = message.pop("key")
    asks = message.get("op", "auth") != "auth"
    return secret if type(secret) is str else None, orjson.dumps(message) if asks else None

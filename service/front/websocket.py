"""The WebSocket: messages are worked on together, and answered in the order they came."""

import asyncio
import contextlib
from typing import Any

import msgspec
import orjson

from ...models.errors import Invalid, shown, unknown_name
from ..api.bodies import read_json
from ..api.calls import Call
from ..api.replies import Reply, problem_reply
from ..operations import OPERATIONS
from ..serving.policies import Served
from ..serving.waiting import Waits
from ..serving.worker import Worker
from .connection import Connection
from .turns import Turns

# How many messages may be unanswered before reading stops.
_WINDOW = 1024


async def serve_websocket(
    worker: Worker, turns: Turns, connection: Connection, policy: str
) -> None:
    await connection.receive()
    call = connection.call(policy)
    call = msgspec.structs.replace(call, wait=call.wait or "stored", idempotency_key=None)
    await turns.future(worker.policies.find(policy))
    await connection.send({"type": "websocket.accept"})
    replies: asyncio.Queue[asyncio.Future[Reply]] = asyncio.Queue(_WINDOW)
    writer = asyncio.create_task(_write(connection, replies))
    try:
        while (event := await connection.receive())["type"] == "websocket.receive":
            body = event.get("bytes") or (event.get("text") or "").encode()
            # Found before the next message is looked at, so that messages reach the log in order.
            served = worker.policies.at_hand(policy)
            if served is None:
                found = turns.future(worker.policies.find(policy))
                await asyncio.wait([found])
                if found.exception():
                    await replies.put(found)  # type: ignore[arg-type]
                    continue
                served = found.result()
            reply = turns.future(_answer(worker, served, call, body))
            await replies.put(reply)
            if call.wait == "applied":
                await asyncio.wait([reply])
    finally:
        writer.cancel()


def _answer(worker: Worker, served: Served, call: Call, body: bytes) -> Waits[Reply]:
    try:
        message = read_json(body)
        if type(message) is not dict:
            raise Invalid(f"expected a JSON object with an op, got {shown(message)}")
        name: Any = message.pop("op", None)
        if type(name) is not str or name not in OPERATIONS:
            raise Invalid(unknown_name("op", str(name or ""), OPERATIONS), "op")
        return (yield from OPERATIONS[name](worker, served, call, message))
    except Exception as error:
        return problem_reply(error)


async def _write(connection: Connection, replies: "asyncio.Queue[asyncio.Future[Reply]]") -> None:
    while True:
        try:
            reply = await (await replies.get())
        except Exception as error:
            reply = problem_reply(error)
        # With the client gone, the queue is still emptied, so that the reader is never stuck on it.
        with contextlib.suppress(OSError, RuntimeError):
            text = orjson.dumps(reply.body).decode()
            await connection.send({"type": "websocket.send", "text": text})

"""The ASGI application: streams and WebSockets stay on the loop, and the rest goes to Flask."""

import asyncio
from typing import Any

from a2wsgi import WSGIMiddleware

from ..api import limits
from ..api.bodies import too_large
from ..api.calls import is_stream
from ..api.replies import Problem, problem_reply
from ..app import create_app
from ..serving.worker import Worker
from ..settings import Settings
from .connection import Connection, Disconnected
from .ndjson import serve_stream
from .requests import QUIET_SECONDS, route
from .turns import Turns
from .websocket import serve_websocket

_FLASK_THREADS = 32


class Front:
    worker: Worker
    turns: Turns
    closing: asyncio.Event

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await self._live(scope, receive, send)
            return
        connection = Connection(scope, receive, send)
        policy, last_part = route(scope["path"])
        try:
            if scope["type"] == "websocket":
                if last_part != "stream":
                    raise Problem(404, "the WebSocket is at /v1/policies/{name}/stream")
                await serve_websocket(self.worker, self.turns, connection, policy)
            elif (scope["method"], last_part) == ("POST", "transitions") and is_stream(
                connection.headers
            ):
                await serve_stream(self.worker, self.turns, connection, policy, self.closing)
            else:
                await self._to_flask(connection)
        except Disconnected:
            pass
        except Exception as error:
            await connection.reply(problem_reply(error))

    async def _live(self, scope: Any, receive: Any, send: Any) -> None:
        await receive()
        self.worker = Worker(self._settings)
        self.turns = Turns()
        self.closing = asyncio.Event()
        app: Any = create_app(self.worker)
        self._flask = WSGIMiddleware(app, _FLASK_THREADS)
        scope["state"]["front"] = self
        await send({"type": "lifespan.startup.complete"})
        await receive()
        self.worker.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _to_flask(self, connection: Connection) -> None:
        """The body is read here first, so that a slow client never holds a thread."""
        if int(connection.headers.get("content-length", 0)) > limits.BODY_BYTES:
            raise too_large()
        body, more = bytearray(), True
        while more:
            try:
                async with asyncio.timeout(QUIET_SECONDS):
                    chunk, more = await connection.read()
            except TimeoutError:
                raise Problem(408, "the rest of the body did not arrive") from None
            body += chunk
            if len(body) > limits.BODY_BYTES:
                raise too_large()
        framing = (b"content-length", b"transfer-encoding")
        headers = [pair for pair in connection.scope["headers"] if pair[0] not in framing]
        scope = {**connection.scope, "headers": [*headers, (framing[0], b"%d" % len(body))]}

        async def receive() -> Any:
            return {"type": "http.request", "body": body}

        await self._flask(scope, receive, connection.send)  # type: ignore[arg-type]

"""The ASGI application: streams and small hot requests stay here, and the rest goes to Flask."""

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from a2wsgi import WSGIMiddleware

from ...models.errors import Invalid
from ..api import limits
from ..api.bodies import too_large
from ..api.replies import Problem
from ..app import create_app
from ..operations.dispatch import OPERATIONS, answer
from ..scheduling import schedule_as_worker
from ..serving.errors import problem_reply
from ..serving.worker import Worker
from ..settings import Settings
from ..store.errors import Unavailable
from .batcher import Batcher
from .connection import QUIET_SECONDS, SMALL_BYTES, Connection, Disconnected
from .ndjson import serve_stream

logger = logging.getLogger(__name__)

_FLASK_THREADS = 32


class Front:
    worker: Worker
    batcher: Batcher
    closing: asyncio.Event

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._buffered = 0

    def open(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Loads the policies, before the server starts.

        It waits for the store, since a worker that failed would make gunicorn stop all the others.
        """
        while True:
            try:
                self.worker = Worker(self._settings)
                return
            except (Invalid, Unavailable) as error:
                logger.error("a worker is waiting for the store: %s", error)
            meanwhile()
            time.sleep(1)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            await self._live(scope, receive, send)
            return
        connection = Connection(self.worker, scope, receive, send)
        operation = connection.last_part if scope["method"] == "POST" else ""
        try:
            if operation == "transitions" and connection.head.is_stream():
                await serve_stream(self.worker, self.batcher, connection, self.closing)
                return
            limit = limits.UPLOAD_BYTES if operation == "versions" else limits.BODY_BYTES
            async with self._whole_body(connection, limit) as body:
                if operation in OPERATIONS and len(body) <= SMALL_BYTES:
                    # On the loop, so that requests that wait cannot use up Flask's threads.
                    asked = answer(self.worker, operation, connection.call(), body)
                    await connection.reply(await self.batcher.future(asked))
                else:
                    await self._to_flask(connection, body)
        except Disconnected:
            pass
        except Exception as error:
            await connection.reply(problem_reply(error))

    async def _live(self, scope: Any, receive: Any, send: Any) -> None:
        await receive()
        self.batcher = Batcher()
        self.closing = asyncio.Event()
        app: Any = create_app(self.worker)
        self._flask = WSGIMiddleware(app, _FLASK_THREADS)
        scope["state"]["front"] = self
        schedule_as_worker()
        # All that exists by now is here to stay, and need not be looked through for garbage.
        gc.freeze()
        gc.set_threshold(20_000)
        await send({"type": "lifespan.startup.complete"})
        await receive()
        self.worker.close()
        await send({"type": "lifespan.shutdown.complete"})

    @asynccontextmanager
    async def _whole_body(self, connection: Connection, limit: int) -> AsyncIterator[bytes]:
        """Read on the loop, so that a slow client never holds a thread."""
        if int(connection.head.headers.get("content-length", 0)) > limit:
            raise too_large("body", limit)
        chunks, size, counted, more = [], 0, 0, True
        try:
            while more:
                try:
                    async with asyncio.timeout(QUIET_SECONDS):
                        chunk, more = await connection.read()
                except TimeoutError:
                    raise Problem(408, "the rest of the body did not arrive") from None
                chunks.append(chunk)
                if (size := size + len(chunk)) > limit:
                    raise too_large("body", limit)
                if size > SMALL_BYTES:
                    # Strangers get no more memory than this.
                    self.worker.auth.grant(connection.head)
                    self._buffered, counted = self._buffered + size - counted, size
                    if self._buffered > limits.BUFFERED_BYTES:
                        raise Problem(429, "too many large bodies are arriving at once")
            yield b"".join(chunks)
        finally:
            self._buffered -= counted

    async def _to_flask(self, connection: Connection, body: bytes) -> None:
        framing = (b"content-length", b"transfer-encoding")
        headers = [pair for pair in connection.scope["headers"] if pair[0] not in framing]
        scope = {**connection.scope, "headers": [*headers, (framing[0], b"%d" % len(body))]}

        async def receive() -> Any:
            return {"type": "http.request", "body": body}

        # A client that does not read must not hold a thread. A reply of known length is gathered
        # first, and an endless one is abandoned if the client falls silent.
        held: list[Any] = []
        abandoned = False

        async def send(event: Any) -> None:
            nonlocal abandoned
            if held or b"content-length" in dict(event.get("headers", ())):
                held.append(event)
            elif not abandoned:
                try:
                    await asyncio.wait_for(connection.send(event), QUIET_SECONDS)
                except TimeoutError:
                    abandoned = True

        await self._flask(scope, receive, send)  # type: ignore[arg-type]
        if held:
            await connection.send(held[0])
            await connection.write(b"".join(event["body"] for event in held[1:]), more=False)

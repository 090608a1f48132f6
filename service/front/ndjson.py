"""Holding an NDJSON stream open, in both directions at once."""

import asyncio
from collections.abc import Callable

import orjson

from ..api.replies import NDJSON, Problem, Reply
from ..operations.stream import STOPPING, Stream, open_stream, summary
from ..serving.worker import Worker
from .batcher import Batcher
from .connection import Connection

# How much is parsed in one turn of the loop.
_SLICE_BYTES = 2**17


async def serve_stream(
    worker: Worker, batcher: Batcher, connection: Connection, closing: asyncio.Event
) -> None:
    stream = await batcher.future(open_stream(worker, connection.call()))
    if not connection.head.wants_running_totals():
        try:
            await _consume(stream, batcher, connection, closing, lambda: None)
            reply = summary(await batcher.future(stream.report()))
        except Problem as problem:
            reply = stream.cut_short(problem)
        await connection.reply(reply)
        return
    # Asking for the body answers `Expect: 100-continue`, which a reply that had begun would not.
    await connection.ask_for_body()
    await connection.begin(Reply({}), NDJSON, ("x-accel-buffering", "no"))
    news = asyncio.Event()
    reporter = asyncio.create_task(_report(stream, batcher, connection, news))
    try:
        try:
            await _consume(stream, batcher, connection, closing, news.set)
        finally:
            reporter.cancel()
        last = await batcher.future(stream.report())
    except Problem as problem:
        last = stream.cut_short(problem).body
    await connection.write(orjson.dumps(last) + b"\n", more=False)


async def _consume(
    stream: Stream,
    batcher: Batcher,
    connection: Connection,
    closing: asyncio.Event,
    progressed: Callable[[], None],
) -> None:
    """Feeds the stream until the body ends."""
    closed, more = asyncio.create_task(closing.wait()), True
    closed.add_done_callback(lambda _: setattr(stream, "stopping", True))
    try:
        while more:
            read = asyncio.create_task(connection.read())
            await asyncio.wait([read, closed], return_when=asyncio.FIRST_COMPLETED)
            if closed.done():
                read.cancel()
                raise Problem(503, STOPPING)
            chunk, more = read.result()
            for start in range(0, len(chunk), _SLICE_BYTES):
                if await batcher.future(stream.feed(chunk[start : start + _SLICE_BYTES])):
                    progressed()
        await batcher.future(stream.feed(b"", last=True))
    finally:
        closed.cancel()


async def _report(
    stream: Stream, batcher: Batcher, connection: Connection, news: asyncio.Event
) -> None:
    """Apart from the reading, so that a client that is slow to take its totals just gets fewer."""
    while True:
        await news.wait()
        news.clear()
        report = await batcher.future(stream.report())
        await connection.write(orjson.dumps(report) + b"\n")
        stream.reported(report)

"""Holding an NDJSON stream open, in both directions at once."""

import asyncio
from asyncio import Event

from ..api.replies import NDJSON, Problem, Reply
from ..operations.stream import STOPPING, Stream, open_stream
from ..serving.worker import Worker
from .batcher import Batcher
from .connection import Connection

# How much is parsed in one turn of the loop.
_SLICE_BYTES = 2**17


async def serve_stream(
    worker: Worker, batcher: Batcher, connection: Connection, closing: Event
) -> None:
    stream = await batcher.future(open_stream(worker, connection.call()))
    news = Event()
    if not connection.head.wants_running_totals():
        await _consume(stream, batcher, connection, closing, news)
        await connection.reply(await batcher.future(stream.last_reply(False)))
        return
    # Asking for the body answers `Expect: 100-continue`, which a reply that had begun would not.
    await connection.ask_for_body()
    await connection.begin(Reply({}), NDJSON, ("x-accel-buffering", "no"))
    reporter = asyncio.create_task(_report(stream, batcher, connection, news))
    try:
        await _consume(stream, batcher, connection, closing, news)
    finally:
        reporter.cancel()
    last = await batcher.future(stream.last_reply(True))
    await connection.write(last.encoded(), more=False)


async def _consume(
    stream: Stream, batcher: Batcher, connection: Connection, closing: Event, news: Event
) -> None:
    closed = asyncio.create_task(closing.wait())
    closed.add_done_callback(lambda _: setattr(stream, "stopping", True))
    try:
        while not stream.ended:
            read = asyncio.create_task(connection.read())
            await asyncio.wait([read, closed], return_when=asyncio.FIRST_COMPLETED)
            if closed.done():
                read.cancel()
                stream.cut_short(Problem(503, STOPPING))
                return
            chunk, more = read.result()
            for start in range(0, len(chunk), _SLICE_BYTES):
                if await batcher.future(stream.feed(chunk[start : start + _SLICE_BYTES])):
                    news.set()
            if not more:
                await batcher.future(stream.feed(b"", last=True))
    finally:
        closed.cancel()


async def _report(stream: Stream, batcher: Batcher, connection: Connection, news: Event) -> None:
    """Apart from the reading, so that a client that is slow to take its totals just gets fewer."""
    while True:
        await news.wait()
        news.clear()
        await connection.write(await batcher.future(stream.running_totals()))
        stream.totals_sent()

"""Reading a policy's log back out."""

from collections.abc import Iterator
from typing import Any

import orjson

from ...models.files.logs import header_line, transition_line
from ..serving.worker import Worker
from ..store.catalogue import Record
from ..store.entries import Entry
from ..store.pages import pages
from ..store.undone import Undone, senders_at, undone
from .policies import record_of


def export_log(worker: Worker, name: str, since: int) -> Iterator[bytes]:
    """NDJSON of the transitions after revision `since`, as far as the log went when asked."""
    return _chunks(worker, record_of(worker, name), since)


def _chunks(worker: Worker, record: Record, since: int) -> Iterator[bytes]:
    about = {"name": record.name, "since": since, "until": record.head, "pruned": record.pruned}
    yield _encode([header_line(record.description, **about)])
    after = max(since, record.pruned)
    with worker.store.reading() as connection:
        spans = undone(connection, record.id, after, record.head)
    for entries, pruned in pages(worker.store, record.id, after, record.head):
        if pruned:
            yield _encode([{"log": {"pruned": pruned}}])
        lines = [line for entry in entries for line in _lines(record, entry, spans)]
        yield _encode([line for line in lines if line["revision"] > after])


def _lines(record: Record, entry: Entry, spans: list[Undone]) -> Iterator[dict[str, Any]]:
    position = entry.position - sum(len(message.transitions) for message in entry.messages())
    left_out = senders_at(spans, entry.position)
    for message in entry.messages():
        about: dict[str, Any] = {"time": entry.time}
        if message.sender:
            about["sender"] = message.sender
        if message.sender in left_out:
            about["undone"] = True
        if message.id is not None:
            about["id"] = message.id.replace("\0", "#")
        for step in message.transitions:
            position += 1
            yield {"revision": position, **transition_line(record.description, step), **about}


def _encode(lines: list[dict[str, Any]]) -> bytes:
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return b"".join([orjson.dumps(line, option=options) for line in lines])

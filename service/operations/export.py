"""Giving a policy, or its log, back as a file."""

import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from typing import Any

import orjson

from ...models.errors import Invalid, unknown_name
from ...models.files import ENCODERS, check_writable, default_format, encode
from ...models.files.logs.reader import header_line, transition_line
from ...models.files.packed import pack, unpack
from ...models.policy import Policy, as_saved, kind_of
from ...models.spaces.builds import Builds
from ...models.tables.table import Table
from ..serving.coroutines import run
from ..serving.worker import Worker
from ..store import versions
from ..store.catalogue import Record
from ..store.entries import Entry
from ..store.history import Undone, pages, senders_at, undone
from .policies import record_of
from .versions import kept_version


def export(
    worker: Worker, name: str, file_format: str | None, version: int | None
) -> tuple[bytes, str]:
    """The served values, or a saved version; and the format, which by default is qloop's own."""
    served = run(worker.registry.find(name))
    record, progress, policy = served.record, served.record.progress, served.policy
    file_format = (file_format or default_format(kind_of(policy.description))).lower()
    file_format = {"torchscript": "pt"}.get(file_format, file_format)
    if file_format not in ENCODERS:
        raise Invalid(unknown_name("format", file_format, ENCODERS), "format")
    if version is not None:
        with worker.store.reading() as connection:
            kept_version(connection, record, version)
            policy = versions.load(connection, record.id, version)
    elif progress.applied and not (
        progress.replaced and progress.replaced.revision == record.revision
    ):
        policy = as_saved(policy, progress.explored)
    try:
        return _file(policy, file_format), file_format
    except Invalid as error:
        raise error.within("format") from None


def _file(policy: Policy, file_format: str) -> bytes:
    check_writable(kind_of(policy.description), file_format)
    if isinstance(policy.values, Table):
        # A copy, since the table may gain rows while it is written out.
        table = copy(policy.values)
        table.rows = table.rows.copy()
        policy = Policy(policy.description, table)
    elif file_format in ("pt", "pt2") and "torch" not in sys.modules:
        # In a process of its own, so that this worker does not carry torch from then on.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            return apart.submit(_encode_packed, pack(policy), file_format).result()
    return encode(policy, file_format)


def _encode_packed(packed: bytes, file_format: str) -> bytes:
    return encode(unpack(packed), file_format)


def export_log(worker: Worker, name: str, since: int) -> Iterator[bytes]:
    """NDJSON of the transitions after revision `since`, as far as the log went when asked."""
    return _chunks(worker, record_of(worker, name), since)


def _chunks(worker: Worker, record: Record, since: int) -> Iterator[bytes]:
    about = {"name": record.name, "since": since, "until": record.head, "pruned": record.pruned}
    yield _encode([header_line(record.description, **about)])
    after, builds = max(since, record.pruned), record.builds()
    with worker.store.reading() as connection:
        spans = undone(connection, record.id, after, record.head)
    for entries, pruned in pages(worker.store, record.id, after, record.head):
        if pruned:
            yield _encode([{"log": {"pruned": pruned}}])
        lines = [line for entry in entries for line in _lines(record, builds, entry, spans)]
        yield _encode([line for line in lines if line["revision"] > after])


def _lines(
    record: Record, builds: Builds, entry: Entry, spans: list[Undone]
) -> Iterator[dict[str, Any]]:
    position = entry.position - sum(len(message.transitions) for message in entry.messages())
    left_out = senders_at(spans, entry.position) | record.progress.barred()
    for message in entry.messages():
        about: dict[str, Any] = {"time": entry.time}
        if message.sender:
            about["sender"] = message.sender
        if message.sender in left_out:
            about["undone"] = True
        if message.id is not None:
            about["id"] = message.id.replace("\0", "#")
        for step in builds.widen(message.transitions):
            position += 1
            yield {"revision": position, **transition_line(record.description, step), **about}


def _encode(lines: list[dict[str, Any]]) -> bytes:
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return b"".join([orjson.dumps(line, option=options) for line in lines])

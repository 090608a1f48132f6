"""Looking inside a policy: how it is doing, its recent activity, and its table."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

from ...models.errors import Invalid
from ...models.exploration import greedy
from ...models.spaces.keys import in_order, state_key
from ...models.tables.table import Table
from ..api.replies import Problem, Reply
from ..serving.coroutines import run
from ..serving.downloads import downloads_in
from ..serving.errors import Rejection
from ..serving.worker import Worker
from ..store import catalogue
from ..store.catalogue import Record
from . import findings
from .policies import record_of
from .rows import Reading, key_reader
from .status import hints, mode_of
from .trend import direction_of

MOST_ROWS = 1000
# A larger table is shown in the order that it learned its states, and searched by its keys alone.
_SMALL_TABLE = 20_000
_MOST_SHOWN = 20


def verdicts(worker: Worker, scope: Collection[str] | None) -> Reply:
    with worker.store.reading() as connection:
        records = [one for one in catalogue.records(connection) if not scope or one.name in scope]
    rejections = worker.rejections.by_policy()
    return Reply({"verdicts": {one.name: _verdict(one, rejections[one.id]) for one in records}})


def _verdict(record: Record, rejections: list[Rejection]) -> dict[str, Any]:
    found = [
        *findings.refused(record, rejections),
        *findings.held_back(record),
        *findings.in_learning(record, mode_of(record)),
    ]
    return direction_of(record.progress)._asdict() | {"findings": [one._asdict() for one in found]}


def activity(worker: Worker, name: str) -> Reply:
    record = record_of(worker, name)
    recent, rejections = record.progress.activity, worker.rejections.by_policy()[record.id]
    local = downloads_in(worker.settings.scratch).lately(record.id)
    return Reply(
        {
            "id": record.id,
            "time": time.time(),
            "verdict": _verdict(record, rejections),
            "points": [msgspec.structs.asdict(point) for point in recent.points],
            "seen": recent.seen,
            "actions": [
                {"action": action, "share": share}
                for action, share in sorted(recent.action_shares.items())
            ],
            "table_states": recent.table_states,
            "rejected": [
                {"time": one.time, "sender": one.sender, "detail": one.detail}
                for one in rejections[:_MOST_SHOWN]
            ],
            "local_players": {
                "total": len(local),
                "senders": [{"sender": s, "time": local[s]} for s in list(local)[:_MOST_SHOWN]],
            },
            "hints": list(hints(record)),
        }
    )


def table_rows(worker: Worker, name: str, search: str, offset: int, limit: int) -> Reply:
    """The rows whose state contains the text, with an exact match first."""
    policy = run(worker.registry.find(name)).policy
    if not isinstance(table := policy.values, Table):
        raise Problem(409, f"{name} is a network, which has no rows: ask /q for a state's values")
    keys, read = list(table.rows), key_reader(policy.description.states)
    if small := len(keys) <= _SMALL_TABLE:
        keys = in_order(keys)
    if search:
        keys = _matching(keys, search, read if small and table.key else None)
    rows = [(key, table.rows[key]) for key in keys[offset : offset + min(limit, MOST_ROWS)]]
    listed = [
        {"state": key, **read(key)._asdict(), "q_values": row, "action": greedy(row)}
        for key, row in rows
    ]
    return Reply({"total": len(keys), "rows": listed})


def _matching(keys: list[str], search: str, read: Callable[[str], Reading] | None) -> list[str]:
    exact, packed = None, "".join(search.split()) or search
    with suppress(Invalid):
        exact = state_key(search)

    def matches(key: str) -> bool:
        if read:
            return packed in "".join(read(key).label.split())
        return search in key or packed in key

    return [key for key in keys if key == exact] + [k for k in keys if k != exact and matches(k)]

"""Looking inside a policy: its recent activity, and its table."""

from contextlib import suppress

import msgspec

from ...models.errors import Invalid
from ...models.exploration import greedy
from ...models.spaces.keys import in_order, state_key
from ...models.tables.table import Table
from ..api.replies import Problem, Reply
from ..serving.coroutines import run
from ..serving.worker import Worker
from .policies import record_of
from .status import hints

MOST_ROWS = 1000
# A larger table is shown in the order that it learned its states.
_SORTED_UP_TO = 20_000


def activity(worker: Worker, name: str) -> Reply:
    record = record_of(worker, name)
    recent = record.progress.activity
    return Reply(
        {
            "points": [msgspec.structs.asdict(point) for point in recent.points],
            "actions": [
                {"action": action, "share": share}
                for action, share in sorted(recent.action_shares.items())
            ],
            "table_states": recent.table_states,
            "rejected": worker.rejections.latest(record.id),
            "hints": list(hints(record)),
        }
    )


def table_rows(worker: Worker, name: str, search: str, offset: int, limit: int) -> Reply:
    """The rows whose state contains the text, with an exact match first."""
    table = run(worker.registry.find(name)).policy.values
    if not isinstance(table, Table):
        raise Problem(409, f"{name} is a network, which has no rows: ask /q for a state's values")
    keys, packed = list(table.rows), "".join(search.split())
    if len(keys) <= _SORTED_UP_TO:
        keys = in_order(keys)
    if search:
        exact = None
        with suppress(Invalid):
            exact = state_key(search)
        keys = [
            key for key in keys if key != exact and (search in key or (packed or search) in key)
        ]
        keys[:0] = [exact] if exact is not None and exact in table.rows else []
    rows = [(key, table.rows[key]) for key in keys[offset : offset + min(limit, MOST_ROWS)]]
    listed = [{"state": key, "q_values": row, "action": greedy(row)} for key, row in rows]
    return Reply({"total": len(keys), "rows": listed})

"""Looking inside a policy: its recent activity, why it may not be learning, and its table."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean

import msgspec

from ...models.errors import Invalid
from ...models.exploration import greedy
from ...models.states import state_key
from ...models.table import Table
from ..api.replies import Problem, Reply
from ..serving.waiting import run
from ..serving.worker import Worker
from ..store.catalogue import Record
from .policies import record_of

# Fewer transitions than this say too little for a hint.
_ENOUGH = 1000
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
            "hints": list(_hints(record)),
        }
    )


def _hints(record: Record) -> Iterator[str]:
    progress, recent = record.progress, record.progress.activity
    if progress.applied < _ENOUGH:
        return
    if not progress.episodes:
        yield (
            "No episode has ever ended. Send terminated: true with the last step of a game, or "
            "truncated: true when its time runs out. Until then there are no returns to judge by."
        )
    scored, lately = record.description.evaluation, progress.recent_returns
    if (
        scored
        and len(lately) >= 30
        and (mean := fmean(lately))
        < scored.mean_return - max(scored.std_return, abs(scored.mean_return) / 2)
    ):
        yield (
            f"Recent episodes earn {mean:.3g}, against {scored.mean_return:.3g} in training. "
            "If the game has not changed, look at who is sending what, and rebuild or roll back."
        )
    if not recent.rewarded:
        yield (
            "Every reward has been zero, so nothing tells a good action from a bad one. "
            "Reward what "
            "you want, such as +1 for a win and −1 for a loss."
        )
    if recent.new_state_share > 0.8:
        yield (
            "Nearly every state is new, and a table learns only from states that come back. Leave "
            "out what always changes, such as a clock, round positions more coarsely, "
            "or use a network."
        )
    one_action = max(recent.action_shares.values(), default=0) > 0.995
    never_random = not record.epsilon() and record.description.training is None
    if (one_action or never_random) and record.description.actions.count > 1:
        yield (
            "Nothing explores, so better actions are never found. Play through /step with an ε "
            "above 0, or pass epsilon to /act."
        )


def table_rows(worker: Worker, name: str, search: str, offset: int, limit: int) -> Reply:
    """The rows whose state contains the text, with an exact match first."""
    table = run(worker.policies.find(name)).policy.values
    if not isinstance(table, Table):
        raise Problem(409, f"{name} is a network, which has no rows: ask /q for a state's values")
    keys, packed = list(table.rows), "".join(search.split())
    if len(keys) <= _SORTED_UP_TO:
        keys = sorted(sorted(keys), key=len)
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

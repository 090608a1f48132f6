"""Answering with an action, or with Q-values."""

from collections.abc import Sequence
from typing import Any

from ...models.episodes import scoped
from ...models.errors import Invalid
from ...models.exploration import choose, greedy, probability
from ...models.network import Network
from ...models.spaces import State
from ..api.calls import Call
from ..api.messages import Fields
from ..api.replies import Problem, Reply
from ..serving.policies import Served
from ..serving.waiting import Pass, Waits
from ..serving.worker import Worker


def act(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    worker.gate.spend(call.grant, 1)
    query = served.messages.act(message)
    return Reply((yield from choice(worker, served, call, query, query.get("epsilon", 0.0))))


def choice(
    worker: Worker, served: Served, call: Call, query: Fields, epsilon: float, begins: bool = False
) -> Waits[dict[str, Any]]:
    """The action for a query's state, or the actions for its states."""
    if "min_revision" in query:
        served = yield from _at_least(worker, served, query["min_revision"])
    record, values = served.record, served.policy.values
    names, version = record.description.actions.names, record.version
    if episode := query.get("episode"):
        trial, name = record.progress.trial, str(scoped(call.sender, episode))
        if (
            worker.sides.is_challenger(record.id, name, trial, begins)
            and trial
            and served.challenger
        ):
            values, version = served.challenger.values, trial.version
    states = [query["state"]] if "state" in query else query["states"]
    rows = (yield Pass(values, states)) if type(values) is Network else values.q_values(states)
    if "state" in query:
        action = choose(rows[0], query.get("mask"), epsilon, worker.random)
        return {
            "action": action,
            "action_name": names and names[action],
            "probability": probability(rows[0], query.get("mask"), epsilon, action),
            "known": values.known(states)[0],
            "version": version,
            "revision": record.revision,
        }
    cases = list(zip(rows, _masks(query, states), strict=True))
    actions = [choose(row, mask, epsilon, worker.random) for row, mask in cases]
    return {
        "actions": actions,
        "action_names": [names and names[action] for action in actions],
        "probabilities": [
            probability(row, mask, epsilon, action)
            for (row, mask), action in zip(cases, actions, strict=True)
        ],
        "known": values.known(states),
        "version": version,
        "revision": record.revision,
    }


def q(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    worker.gate.spend(call.grant, 1)
    query = served.messages.q(message)
    if "min_revision" in query:
        served = yield from _at_least(worker, served, query["min_revision"])
    record, values = served.record, served.policy.values
    states = [query["state"]] if "state" in query else query["states"]
    rows = (yield Pass(values, states)) if type(values) is Network else values.q_values(states)
    known = values.known(states)
    body: dict[str, Any]
    if "state" in query:
        body = {
            "q_values": rows[0],
            "action": greedy(rows[0], query.get("mask")),
            "known": known[0],
        }
    else:
        actions = list(map(greedy, rows, _masks(query, states)))
        body = {"q_values": rows, "actions": actions, "known": known}
    return Reply(body | {"version": record.version, "revision": record.revision})


def _masks(query: Fields, states: Sequence[State]) -> list[Any]:
    return query.get("masks") or [None] * len(states)


def _at_least(worker: Worker, served: Served, revision: int) -> Waits[Served]:
    if served.record.revision < revision:
        served = yield from worker.policies.find(served.record.name)
        if revision > (head := worker.policies.heads.get(served.record.id, revision)):
            raise Invalid(
                f"there is no revision {revision}: the log ends at {head}", "min_revision"
            )
    newer = yield from worker.policies.reach(served, revision)
    if newer is None:
        raise Problem(503, f"the policy has not reached revision {revision}", field="min_revision")
    return newer

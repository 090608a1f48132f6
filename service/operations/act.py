"""Answering with an action, or with Q-values."""

from math import isfinite
from typing import Any

import numpy as np

from ...models.errors import Invalid
from ...models.exploration import best_legal, chances, draw, epsilon_chances, greedy
from ...models.guard.returns import scoped
from ...models.networks.layers import Array
from ...models.networks.network import Network
from ...models.skill import skill_chances
from ...models.spaces import Mask, State
from ...models.tables.table import Table
from ..api import limits
from ..api.calls import Call
from ..api.messages import Fields
from ..api.replies import Problem, Reply
from ..serving.coroutines import Pass, Waits
from ..serving.registry import Served
from ..serving.worker import Worker

_OVERFLOW = "its numbers are too large for this network, which gives no finite values for them"


def act(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    charge_query(worker, call, message)
    query = served.messages.act(message)
    query.setdefault("epsilon", 0.0)
    return choice(worker, served, call, query)


def charge_query(worker: Worker, call: Call, message: Any) -> None:
    if call.grant.expires or worker.rate_limit.limits_keys:
        states = message.get("states") if type(message) is dict else None
        many = len(states) // limits.STATES_PER_REQUEST if type(states) is list else 0
        worker.rate_limit.spend(call.grant, (1 + many,))


def choice(
    worker: Worker, served: Served, call: Call, query: Fields, begins: bool = False
) -> Waits[Reply]:
    """The action for a query's state, or the actions for its states.

    Unless the query has an `epsilon`, the policy explores in its own way.
    """
    if "min_revision" in query:
        served = yield from _at_least(worker, served, query["min_revision"])
    record, values = served.record, served.policy.values
    names, version = record.description.actions.names, record.version
    if (episode := query.get("episode")) and "skill" not in query:
        trial, name = record.progress.trial, scoped(call.sender, episode)
        challenges = worker.trial_assignment.is_challenger(record.id, name, trial, begins)
        if challenges and trial and served.challenger:
            values, version = served.challenger.values, trial.version
    if "state" not in query:
        many = yield from _choices(worker, served, values, query)
        return Reply(many | {"version": version, "revision": record.revision})
    state, mask = query["state"], query.get("mask")
    if isinstance(values, Table):
        row, known = values.row(state)
    else:
        row, known = _finite((yield Pass(values, state))), True
    if _is_greedy(query):
        action, chance = greedy(row, mask), 1.0
    else:
        action, chance = _draw(worker, served, values, query, state, row, mask)
    return Reply(
        {
            "action": action,
            "action_name": names and names[action],
            "probability": chance,
            "known": known,
            "version": version,
            "revision": record.revision,
        }
    )


def _is_greedy(query: Fields) -> bool:
    return query.get("epsilon") == 0 and "skill" not in query


def _draw(
    worker: Worker,
    served: Served,
    values: Table | Network,
    query: Fields,
    state: State,
    row: list[float],
    mask: Mask | None,
) -> tuple[int, float]:
    """An action, and how likely it was."""
    progress = served.record.progress
    if "skill" in query:
        weights = skill_chances(row, mask, query["skill"])
    elif "epsilon" in query:
        weights = epsilon_chances(row, mask, query["epsilon"])
    elif served.record.description.learning.exploration == "epsilon":
        weights = epsilon_chances(row, mask, served.record.epsilon())
    else:
        row = values.ranked(state) or row if isinstance(values, Table) else row
        weights = chances(row, mask, progress.uncertainty, query.get("previous"))
    if progress.new_actions and "epsilon" not in query:
        weights = progress.new_actions.mixed_into(weights, mask)
    action = draw(weights, worker.random)
    return action, weights[action]


def _choices(
    worker: Worker, served: Served, values: Table | Network, query: Fields
) -> Waits[dict[str, Any]]:
    q_values, known = yield from _many(served, values, query)
    if _is_greedy(query):
        actions, odds = _best(q_values, query), [1.0] * len(known)
    else:
        unset = [None] * len(known)
        states = query["states"] if isinstance(values, Table) else unset
        cases = zip(states, q_values.tolist(), query.get("masks") or unset, strict=True)
        chosen = [_draw(worker, served, values, query, *case) for case in cases]
        actions, odds = [action for action, _ in chosen], [chance for _, chance in chosen]
    names = served.record.description.actions.names
    named = [names[action] for action in actions] if names else [None] * len(known)
    return {"actions": actions, "action_names": named, "probabilities": odds, "known": known}


def q(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    charge_query(worker, call, message)
    query = served.messages.q(message)
    if "min_revision" in query:
        served = yield from _at_least(worker, served, query["min_revision"])
    record, values = served.record, served.policy.values
    body: dict[str, Any]
    if "state" in query:
        if isinstance(values, Table):
            row, known = values.row(query["state"])
        else:
            row, known = _finite((yield Pass(values, query["state"]))), True
        body = {"q_values": row, "action": greedy(row, query.get("mask")), "known": known}
    else:
        q_values, flags = yield from _many(served, values, query)
        body = {"q_values": q_values, "actions": _best(q_values, query), "known": flags}
    return Reply(body | {"version": record.version, "revision": record.revision})


def _many(
    served: Served, values: Table | Network, query: Fields
) -> Waits[tuple[Array, list[bool]]]:
    states, count = query["states"], query["count"]
    if not count:
        return np.empty((0, served.record.description.actions.count)), []
    if isinstance(values, Table):
        return np.array(values.q_values(states)), values.known(states)
    q_values = np.ascontiguousarray((yield Pass(values, states, count)))
    if not np.isfinite(q_values).all():
        raise Invalid(_OVERFLOW, "states")
    return q_values, [True] * count


def _finite(row: list[float]) -> list[float]:
    if not isfinite(sum(row)):
        raise Invalid(_OVERFLOW, "state")
    return row


def _best(q_values: Array, query: Fields) -> list[int]:
    if "masks" in query:
        legal = [mask or [True] * q_values.shape[1] for mask in query["masks"]]
        best: list[int] = best_legal(q_values, np.logical_not(legal)).tolist()
    else:
        best = q_values.argmax(axis=1).tolist()
    return best


def _at_least(worker: Worker, served: Served, revision: int) -> Waits[Served]:
    generation = served.messages.builds.generation
    if served.record.revision < revision:
        served = yield from worker.registry.find(served.record.name)
        if revision > (head := worker.registry.heads.get(served.record.id, revision)):
            raise Invalid(
                f"there is no revision {revision}: the log ends at {head}", "min_revision"
            )
    newer = yield from worker.registry.reach(served, revision)
    if newer is None:
        raise Problem(503, f"the policy has not reached revision {revision}", field="min_revision")
    if newer.messages.builds.generation != generation:  # the query was checked for other spaces
        raise Problem(503, "the policy has just grown: ask again", field="min_revision")
    return newer

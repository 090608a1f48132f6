"""Listing, describing, creating and deleting policies. These block on the store."""

from statistics import fmean
from typing import Any

import msgspec

from ...models.exploration import epsilon_at
from ...models.policy import kind_of, same_spaces, spaces_text
from ...models.spaces import Numbers
from ..api import limits
from ..api.blank import blank_policy
from ..api.names import check_name
from ..api.replies import Problem, Reply
from ..serving.worker import Worker
from ..store import catalogue
from ..store.catalogue import Record
from ..store.signals import APPENDED


def list_policies(worker: Worker) -> Reply:
    with worker.store.reading() as connection:
        records = catalogue.records(connection)
    return Reply({"policies": [_described(worker, record) for record in records]})


def record_of(worker: Worker, name: str) -> Record:
    with worker.store.reading() as connection:
        record = catalogue.find(connection, name)
    if record is None:
        raise worker.policies.not_found(name)
    return record


def describe(worker: Worker, name: str) -> Reply:
    return Reply(_described(worker, record_of(worker, name)))


def create(worker: Worker, name: str, message: Any) -> Reply:
    policy = blank_policy(message)
    with worker.store.writing() as connection:
        record = catalogue.find(connection, check_name(name))
        status = 200 if record else 201
        if record is None:
            if len(catalogue.positions(connection)) >= limits.POLICIES:
                raise Problem(409, f"a store may hold up to {limits.POLICIES:,} policies")
            record = catalogue.create(connection, name, policy, "blank")
    if not same_spaces(record.description, policy.description):
        raise Problem(409, f"{name} already exists, and is {spaces_text(record.description)}")
    worker.store.signals.send(APPENDED)
    return Reply(_described(worker, record), status)


def delete(worker: Worker, name: str) -> None:
    with worker.store.writing() as connection:
        record = catalogue.find(connection, name)
        if record is None:
            raise worker.policies.not_found(name)
        catalogue.remove(connection, record)
    worker.policies.promise(name)


def _described(worker: Worker, record: Record) -> dict[str, Any]:
    # The reply says how much has been applied.
    worker.policies.promise(record.name)
    description, progress = record.description, record.progress
    states, returns = description.states, progress.recent_returns
    return {
        "name": record.name,
        "kind": kind_of(description),
        "actions": description.actions.written(),
        "state_size": states.size if isinstance(states, Numbers) else None,
        "states": msgspec.to_builtins(states),
        "learning": msgspec.to_builtins(description.learning),
        "environment": description.environment,
        "environment_options": description.environment_options,
        "evaluation": msgspec.to_builtins(description.evaluation),
        "version": record.version,
        "revision": record.revision,
        "transitions": {"stored": record.stored, "applied": progress.applied},
        "live": {
            "episodes": progress.episodes,
            "mean_return": fmean(returns) if returns else None,
            "td_error": progress.td_error,
            "epsilon": epsilon_at(
                description.learning, progress.applied - progress.applied_at_start
            ),
        },
    }

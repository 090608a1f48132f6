"""Listing, describing, creating and deleting policies. These block on the store."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

import msgspec
from sqlalchemy import Connection

from ...models.errors import Invalid, shown
from ...models.policy import Description, Policy, is_frozen, kind_of, read_note, spaces_text
from ...models.spaces import Actions, VectorStates
from ..api import limits
from ..api.access import ADMIN
from ..api.admin_schemas import blank_policy, check_name
from ..api.bodies import read_json
from ..api.calls import Call
from ..api.replies import Problem, Reply, no_policy
from ..serving.worker import Worker, missing
from ..store import catalogue
from ..store.catalogue import Record
from ..store.signals import APPENDED
from .status import hints, serving_status


def list_policies(worker: Worker, scope: Collection[str] | None) -> Reply:
    with worker.store.reading() as connection:
        records = catalogue.records(connection)
    listed = [described(worker, one) for one in records if scope is None or one.name in scope]
    return Reply({"policies": listed})


def record_of(worker: Worker, name: str) -> Record:
    with worker.store.reading() as connection:
        return _existing(connection, name)


def _existing(connection: Connection, name: str) -> Record:
    if (record := catalogue.find(connection, name)) is None:
        raise no_policy(name)
    return record


def describe(worker: Worker, call: Call) -> Reply:
    try:
        return Reply(described(worker, record_of(worker, call.policy)))
    except Problem:
        raise missing(worker, call) from None


def create(worker: Worker, call: Call, body: bytes) -> Reply:
    name = call.policy
    try:
        worker.auth.keyring.check(call.grant, ADMIN, name)
    except Problem as refusal:
        raise _without_admin(worker, name, body, refusal) from None
    policy = blank_policy(read_json(body))
    record, created = add_policy(worker, name, policy, "blank")
    held, wanted = record.description, policy.description
    _check_order(name, held.actions, wanted.actions.written())
    if not _is_as_asked(held, wanted):
        raise Problem(
            409, f"{name} already exists as {spaces_text(held)}, not {spaces_text(wanted)}"
        )
    return Reply(described(worker, record), 201 if created else 200)


def _without_admin(worker: Worker, name: str, body: bytes, refusal: Problem) -> Problem:
    """A game with a player's token cannot make a policy, but must know if it fits the one there."""
    with worker.store.reading() as connection:
        record = catalogue.find(connection, name)
    if record is None:
        how = "make it once from your own machine or backend, by `create` or `qloop push`"
        return Problem(403, f"{no_policy(name)}, and only an admin key makes one: {how}")
    try:
        asked = read_json(body)
    except (Problem, Invalid):
        return refusal
    if type(asked) is dict:
        held, actions, size = record.description, asked.get("actions"), asked.get("state_size")
        _check_order(name, held.actions, actions)
        count = len(actions) if type(actions) is list else actions
        if count not in (None, held.actions.count) or size not in (None, _state_size(held)):
            wanted = f"actions {shown(actions)}" + f" and {shown(size)} numbers" * bool(size)
            return Problem(409, f"{name} already exists as {spaces_text(held)}, not {wanted}")
    return Problem(403, str(refusal), exists=True)


def _check_order(name: str, held: Actions, asked: Any) -> None:
    """Another order cannot be accepted: the caller goes on to use indices and masks."""
    if held.names and type(asked) is list and asked != list(held.names):
        raise Problem(
            409,
            f"{name} already exists, and its actions go by number: list them as "
            f"{list(held.names)}, not {str(asked)[:1000]}",
        )


def _is_as_asked(held: Description, wanted: Description) -> bool:
    """In as much of its spaces as the request for a blank policy can say."""
    same_size = _state_size(wanted) in (None, _state_size(held))
    return same_size and (kind_of(held), held.actions) == (kind_of(wanted), wanted.actions)


def _state_size(description: Description) -> int | None:
    return description.states.size if isinstance(description.states, VectorStates) else None


def add_policy(worker: Worker, name: str, policy: Policy, origin: str) -> tuple[Record, bool]:
    """The policy of that name, and whether it has just been created."""
    with worker.store.writing(alone=True) as connection:
        if record := catalogue.find(connection, check_name(name)):
            return record, False
        if len(catalogue.positions(connection)) >= limits.POLICIES:
            raise Problem(409, f"a store may hold up to {limits.POLICIES:,} policies")
        record = catalogue.create(connection, name, policy, origin)
    worker.store.signals.send(APPENDED)
    return record, True


def delete(worker: Worker, name: str) -> None:
    with worker.store.writing(alone=True) as connection:
        catalogue.remove(connection, _existing(connection, name))
    worker.registry.promise(name)


def described(worker: Worker, record: Record) -> dict[str, Any]:
    # The reply says how much has been applied.
    worker.registry.promise(record.name)
    description, progress = record.description, record.progress
    returns = progress.recent_returns
    return {
        "name": record.name,
        "kind": kind_of(description),
        "actions": description.actions.written(),
        "state_size": _state_size(description),
        "states": msgspec.to_builtins(description.states),
        "learning": msgspec.to_builtins(description.learning),
        "overrides": sorted(progress.overrides),
        "environment": description.environment,
        "environment_options": description.environment_options,
        "evaluation": msgspec.to_builtins(description.evaluation),
        "version": record.version,
        "revision": record.revision,
        "transitions": {"stored": record.stored, "applied": progress.applied},
        "skipped": progress.skipped,
        "serving": serving_status(record),
        "frozen": is_frozen(description),
        "read_as": read_note(description),
        "hints": list(hints(record)),
        "events": msgspec.to_builtins(progress.events),
        "live": {
            "episodes": progress.episodes,
            "mean_return": fmean(returns) if returns else None,
            "td_error": progress.td_error,
            "epsilon": record.epsilon(),
            "busy": progress.busy,
        },
    }

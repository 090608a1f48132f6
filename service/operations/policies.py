"""Listing, describing, creating and deleting policies. These block on the store."""

from collections.abc import Collection
from statistics import fmean
from typing import Any

import msgspec
from sqlalchemy import Connection

from ...models.errors import Invalid
from ...models.policy import (
    Description,
    Policy,
    is_frozen,
    kind_of,
    read_note,
    spaces_of,
    spaces_text,
)
from ...models.spaces import Actions, StateSpace, VectorStates
from ...models.spaces.fields import covers, written_fields
from ...models.spaces.growth import Spaces
from ..api import limits
from ..api.access import ADMIN
from ..api.admin_schemas import asked_states, blank_policy, check_name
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
    _check_fit(record, wanted.actions, wanted.states)
    if kind_of(held) != kind_of(wanted):
        raise Problem(409, f"{name} already exists as {spaces_text(held)}, not a {kind_of(wanted)}")
    return Reply(described(worker, record), 201 if created else 200)


def _without_admin(worker: Worker, name: str, body: bytes, refusal: Problem) -> Problem:
    """A game with a player's token cannot make a policy, but must know if it fits the one there."""
    with worker.store.reading() as connection:
        record = catalogue.find(connection, name)
    if record is None:
        how = "make it once from your own machine or backend, by `create` or `qloop push`"
        return Problem(403, f"{no_policy(name)}, and only an admin key makes one: {how}")
    try:
        if type(asked := read_json(body)) is not dict:
            return Problem(403, str(refusal), exists=True)
        actions = Actions.of(asked["actions"]) if "actions" in asked else None
        states = asked_states(asked.get("fields") or None, asked.get("state_size") or None, False)
    except (Problem, Invalid):
        return refusal
    held = record.description.actions
    # A player may give only their number.
    named = actions if actions and actions.names and held.names else None
    _check_fit(record, named or Actions((actions or held).count), states, bool(named))
    return Problem(403, str(refusal), exists=True)


def _check_fit(record: Record, actions: Actions, states: StateSpace, by_name: bool = True) -> None:
    """Whether a build with those spaces can play: it has the policy's, or earlier ones."""
    held = record.description
    had = [spaces_of(held), *(one.spaces for one in record.progress.earlier)]
    labels = held.actions.labels
    same_actions = actions.count in {one.actions.count for one in had} and (
        not by_name or actions.labels == labels[: actions.count]
    )
    if same_actions and any(_takes(one, states) for one in had):
        return
    exists = f"{record.name} already exists"
    if (
        actions.names
        and held.actions.names
        and actions.names[: len(labels)] != labels[: actions.count]
    ):
        # The caller goes on to use indices and masks.
        order = f"list them as {list(labels)}, not {str(list(actions.names))[:1000]}"
        raise Problem(409, f"{exists}, and its actions go by number: {order}")
    asked, wanted = Spaces(states, actions), f"actions {str(actions.written())[:1000]}"
    if asked.fields:
        wanted += f" and the fields {str(written_fields(asked.fields))[:1000]}"
    elif isinstance(states, VectorStates):
        wanted += f" and {states.size} numbers"
    how = ". `qloop grow` adds fields, choices and actions" * (
        bool(asked.fields and had[0].fields) or actions.count > held.actions.count
    )
    raise Problem(409, f"{exists} as {spaces_text(held)}, not {wanted}{how}")


def _takes(held: Spaces, states: StateSpace) -> bool:
    """In as much as the request for a blank policy can say."""
    if not isinstance(states, VectorStates):
        return True
    if (asked := Spaces(states, held.actions).fields) is None:
        return states.size == held.counts[1]
    if (fields := held.fields) is None:
        return False
    required = fields.fields.keys() - fields.defaults
    if required - asked.fields.keys():
        return False
    # An environment's own spaces have no exact form in a request.
    return covers(fields, asked) or written_fields(fields) == written_fields(asked)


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
        "fields": (fields := spaces_of(description).fields) and written_fields(fields),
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

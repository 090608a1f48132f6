"""Changing a policy through its log: settings, versions, rollbacks and rebuilds. These block."""

from typing import Any

import msgspec
from sqlalchemy import Connection

from ...models.errors import Invalid
from ...models.files import decode_upload
from ...models.hyperparameters import changed
from ...models.policy import spaces_of, spaces_text
from ..api.admin_schemas import PatchSchema, RebuildSchema, RollbackSchema, TrustSchema, load
from ..api.calls import Call
from ..api.replies import Problem, Reply
from ..serving.coroutines import run
from ..serving.worker import Worker
from ..store import catalogue, log, versions
from ..store.catalogue import OtherSpaces, Record
from ..store.entries import AcceptRewards, Command, Configure, Grow, Rebuild, Save, Serve, Trust
from ..store.signals import AWAITED
from .policies import add_policy, described, record_of
from .undoing import start_without

_MOST_TRUSTED = 100


def configure(worker: Worker, name: str, message: Any) -> Reply:
    record, asked = record_of(worker, name), load(PatchSchema(), message)
    if not asked:
        raise Invalid("expected learning, add_fields or add_actions", "learning")
    try:
        changed(record.description.learning, changes := asked.pop("learning", {}))
    except Invalid as error:
        raise error.within("learning") from None
    if asked:
        spaces = spaces_of(record.description).plus(
            asked.get("add_fields"), asked.get("add_actions")
        )
        position = _logged(worker, record, Grow(spaces))
        reply = _unless_refused(_obeyed(worker, record, position), position)
        if not changes:
            return reply
    return _obeyed(worker, record, _logged(worker, record, Configure(changes)))


def list_versions(worker: Worker, name: str) -> Reply:
    record = record_of(worker, name)
    with worker.store.reading() as connection:
        saved = versions.listed(connection, record.id)
    listed, earned = [], dict(record.progress.returns_by_version)
    if (trial := record.progress.trial) and trial.challenger.count:
        earned[trial.version] = trial.challenger
    for about in saved:
        returns = earned.get(about.version)
        live = {
            "episodes": returns.count if returns else 0,
            "mean_return": returns and returns.mean,
        }
        listed.append(msgspec.structs.asdict(about) | live)
    since = record.progress.applied - record.progress.saved_applied
    return Reply({"versions": listed, "version": record.version, "learned_since": since})


def save(worker: Worker, name: str) -> Reply:
    record = record_of(worker, name)
    position = _logged(worker, record, Save())
    reply = _obeyed(worker, record, position)
    if reply.status == 202:
        return reply
    with worker.store.reading() as connection:
        saved = [one for one in versions.listed(connection, record.id) if one.revision == position]
    return Reply(reply.body | {"version": saved[-1].version}, 201)


def upload(worker: Worker, name: str, content: bytes, trial: bool) -> Reply:
    """The content is read as data. Nothing in it is run."""
    policy = decode_upload(content)
    record, created = (
        (record_of(worker, name), False) if trial else add_policy(worker, name, policy, "uploaded")
    )
    if created:
        return Reply(described(worker, record) | {"applied": True}, 201)
    try:
        with worker.store.writing() as connection:
            version, position = catalogue.add_file(connection, record.id, policy, "uploaded", trial)
    except OtherSpaces:
        uploaded, held = spaces_text(policy.description), spaces_text(record.description)
        advice = f"give it a new name, or train it with --init from an export of {name}"
        raise Problem(409, f"this is {uploaded}, but {name} is {held}: {advice}") from None
    reply = _unless_refused(_obeyed(worker, record, position), position)
    return Reply(reply.body | {"version": version}, 202 if reply.status == 202 else 201)


def roll_back(worker: Worker, name: str, message: Any) -> Reply:
    record, version = record_of(worker, name), load(RollbackSchema(), message)["version"]
    with worker.store.writing() as connection:
        log.lock(connection, record.id)
        saved_at = kept_version(connection, record, version).revision
        command = Serve(version, "a rollback restored it", saved_at)
        position = log.append_command(connection, record.id, command)
    return _unless_refused(_obeyed(worker, record, position), position)


def rebuild(worker: Worker, call: Call, message: Any) -> Reply:
    record, asked = record_of(worker, call.policy), load(RebuildSchema(), message)
    if "version" not in asked:
        # The holder of a key may name a sender as it does in `Qloop-Sender`.
        names = [asked["without"], f"{call.grant.sender}/{asked['without']}"]
        start = start_without(worker, record, names, asked["ignore_rollbacks"])
        asked["version"], asked["without"] = start
    with worker.store.writing() as connection:
        log.lock(connection, record.id)
        about = kept_version(connection, record, asked["version"])
        command = Rebuild(
            about.version, asked["without"], asked["ignore_rollbacks"], about.revision
        )
        _check_rebuild(record, about, command)
        position = log.append_command(connection, record.id, command)
    return _unless_refused(_obeyed(worker, record, position), position)


def _unless_refused(reply: Reply, position: int) -> Reply:
    for event in reply.body["events"]:
        if (event["revision"], event["kind"]) == (position, "refused"):
            raise Problem(409, event["detail"])
    return reply


def trust(worker: Worker, name: str, message: Any) -> Reply:
    record, asked = record_of(worker, name), load(TrustSchema(), message)
    if len(record.progress.trusted - {asked["sender"]}) >= _MOST_TRUSTED:
        raise Problem(409, f"a policy may trust up to {_MOST_TRUSTED} senders", field="sender")
    return _obeyed(worker, record, _logged(worker, record, Trust(**asked)))


def accept_rewards(worker: Worker, name: str) -> Reply:
    record = record_of(worker, name)
    if not (record.progress.guard and record.progress.guard.rewards_changed):
        raise Problem(409, f"{name} is holding back no change of rewards")
    return _obeyed(worker, record, _logged(worker, record, AcceptRewards()))


def _logged(worker: Worker, record: Record, command: Command) -> int:
    with worker.store.writing() as connection:
        return log.append_command(connection, record.id, command)


def kept_version(connection: Connection, record: Record, version: int) -> versions.About:
    for about in versions.listed(connection, record.id):
        if about.version == version:
            return about
    raise Problem(
        404, f"there is no version {version}; see `qloop versions`, or /versions", field="version"
    )


def _check_rebuild(record: Record, about: versions.About, command: Rebuild) -> None:
    try:
        if record.progress.rebuild_start(command, about.revision).revision < record.pruned:
            raise LookupError(f"the log up to revision {record.pruned} is gone: choose a later one")
    except LookupError as error:
        raise Problem(409, f"version {about.version}: {error}", field="version") from None


def _obeyed(worker: Worker, record: Record, position: int) -> Reply:
    """The policy's description, once the learner has carried out the command at that position."""
    worker.store.signals.send(AWAITED)
    done = run(worker.registry.reach(run(worker.registry.find(record.name)), position))
    body = described(worker, record_of(worker, record.name))
    if done is None:
        reason = "logged, but the learner has not got through it yet"
        return Reply(body | {"applied": False, "reason": reason, "awaited_revision": position}, 202)
    return Reply(body | {"applied": True})

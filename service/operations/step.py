"""A game's whole loop in one call: report what happened, and get the next action."""

from typing import Any

from ...models.exploration import epsilon_at
from ..api.calls import Call
from ..api.replies import Problem, Reply
from ..serving.policies import Served
from ..serving.waiting import Waits
from ..serving.worker import Worker
from ..store import entries
from ..store.log import Submission
from .act import choice
from .ingest import applied, stored


def step(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    query, transition = served.messages.step(message)
    record = served.record
    epsilon = query.get("epsilon")
    if epsilon is None:
        learned = record.progress.applied - record.progress.applied_at_start
        epsilon = epsilon_at(record.description.learning, learned)
    body = {"version": record.version, "revision": record.revision, "epsilon": epsilon}
    if transition is None:
        return Reply(body | (yield from choice(worker, served, query, epsilon)))

    goes_on = not (transition.terminated or transition.truncated)
    logged = entries.message(call.sender, query.get("id") or call.idempotency_key, [transition])
    if goes_on and served.messages.sarsa and transition.next_action is None:
        # Filled in after the digest is taken, so that a retry is still the same content.
        body |= yield from choice(worker, served, query, epsilon)
        transition.next_action = int(body["action"])
    submission = Submission([logged])
    pending = worker.appender.submit(record.id, submission)
    if goes_on and "action" not in body:
        body |= yield from choice(worker, served, query, epsilon)
    try:
        revision = yield from stored(worker, served, submission, pending)
    except Problem as problem:
        problem.extra |= body | {"stored": False}
        raise
    body |= {"stored": True, "duplicate": bool(submission.duplicates)}
    if call.wait == "applied":
        body |= yield from applied(worker, served, revision, call.wait)
    return Reply(body, 202 if "reason" in body else 200)

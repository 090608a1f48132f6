"""A game's whole loop in one call: report what happened, and get the next action."""

from typing import Any

from ...models.errors import Invalid
from ..api.calls import Call
from ..api.replies import Problem, Reply
from ..serving.coroutines import Waits
from ..serving.errors import problem_reply
from ..serving.registry import Served
from ..serving.worker import Worker
from ..store import entries
from ..store.log import Submission
from .act import charge_query, choice
from .ingest import applied, stored, submit

# A game is waiting for its action, so a step gives up on the store early.
PATIENCE_SECONDS = 1.0


def step(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    query, transition = served.messages.step(message)
    record = served.record
    share = query["epsilon"] if "epsilon" in query else record.epsilon()
    body = {"version": record.version, "revision": record.revision, "epsilon": share}
    if transition is None:
        charge_query(worker, call, message)
        return Reply(body | (yield from choice(worker, served, call, query, begins=True)).body)

    goes_on = not (transition.terminated or transition.truncated)
    logged = entries.message(call.sender, query.get("id") or call.idempotency_key, [transition])
    if goes_on and served.messages.sarsa and transition.next_action is None:
        # Filled in after the digest is taken, so that a retry is still the same content.
        body |= (yield from choice(worker, served, call, query)).body
        transition.next_action = int(body["action"])
    # Queued before anything is waited for, so that a connection's steps are logged in order.
    submission = Submission([logged])
    pending = submit(worker, served, call, submission)
    failure: Exception | None = None
    try:
        if goes_on and "action" not in body:
            body |= (yield from choice(worker, served, call, query)).body
    except (Problem, Invalid) as error:
        failure = error
    try:
        revision = yield from stored(worker, served, submission, pending, PATIENCE_SECONDS)
        body["stored"], body["duplicate"] = True, submission.duplicates > 0
    except (Problem, Invalid) as error:
        body, failure = body | {"stored": False}, error
    if failure is not None:
        return problem_reply(failure, body)
    if call.wait == "applied":
        body |= yield from applied(worker, served, call.sender, revision, call.wait)
    return Reply(body, 202 if "reason" in body else 200)

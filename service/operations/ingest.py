"""Taking transitions: into the log first, and only then acknowledged."""

from concurrent.futures import Future
from itertools import groupby
from typing import Any

from ...models.errors import Invalid, shown
from ...models.transitions import Transition
from ..api.calls import Call
from ..api.messages import Identified, transition_count
from ..api.replies import Problem, Reply, no_policy
from ..serving.coroutines import Wait, Waits, refused
from ..serving.errors import as_problem
from ..serving.rate_limit import Cost
from ..serving.registry import WAIT_SECONDS, Served
from ..serving.worker import Worker
from ..store import entries
from ..store.database import LOCK_SECONDS
from ..store.errors import Unavailable
from ..store.log import Behind, Gone, Submission

_NO_ANSWER = "the store has not answered: send this again, with the same id"


def transitions(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    # What is over the rate is not worth reading.
    worker.rate_limit.check(call.grant, (transition_count(message),))
    identified, batch_id = served.messages.transitions(message)
    submission = Submission(as_messages(call.sender, identified, batch_id or call.idempotency_key))
    revision = yield from stored(
        worker, served, submission, submit(worker, served, call, submission)
    )
    body = {"accepted": submission.accepted, "duplicates": submission.duplicates}
    outcome = yield from applied(worker, served, call.sender, revision, call.wait or "applied")
    return Reply(body | outcome, 202 if "reason" in outcome else 200)


def as_messages(
    sender: str, identified: list[Identified], batch_id: str | None
) -> list[entries.Message]:
    """A transition with an id is a message of its own. The batch's id covers the others."""
    messages: list[entries.Message] = []
    for bare, run in groupby(identified, lambda pair: pair[1] is None):
        if bare:
            run_id = batch_id and (f"{batch_id}\0{len(messages)}" if messages else batch_id)
            messages.append(entries.message(sender, run_id, [step for step, _ in run]))
        else:
            messages += [entries.message(sender, own_id, [step]) for step, own_id in run]
    return messages


def submit(
    worker: Worker, served: Served, call: Call, submission: Submission, batched: int = 0
) -> Future[int]:
    """Queues it for the log, if the sender's rate and the table's size allow. Never raises.

    `batched` steps count against a rate of their own.
    """
    steps, capacity = submission.transitions(), served.capacity
    try:
        if call.grant.expires or worker.rate_limit.limits_keys:
            cost = cost_of(served, call, steps)
            worker.rate_limit.spend(
                call.grant, cost._replace(messages=0, batched=batched) if batched else cost
            )
        if capacity:
            capacity.admit_if_nearly_full(steps)
    except (Problem, Invalid) as refusal:
        return refused(refusal)
    submission.generation = served.messages.builds.generation
    return worker.appender.submit(served.record.id, submission)


def cost_of(served: Served, call: Call, steps: list[Transition]) -> Cost:
    """Only a player's bytes are counted."""
    if call.grant.expires is None:
        return Cost(len(steps) or 1)
    logged = sum([len(one.state) + len(one.next_state or "") for one in steps])
    new = served.capacity.new_states(steps) if served.capacity else ()
    return Cost(len(steps) or 1, logged, sum(map(len, new)))


def stored(
    worker: Worker,
    served: Served,
    submission: Submission,
    pending: Future[int],
    seconds: float = LOCK_SECONDS + 1,
) -> Waits[int]:
    """Waits until the submission is on disk, and gives the revision that will include it."""
    try:
        revision: int = yield Wait(pending, seconds, worker.appender.write)
        if submission.whole and submission.conflicts:
            raise conflict(submission.messages[submission.conflicts[0]])
    except (Problem, Gone, Behind, Unavailable, TimeoutError) as error:
        if served.capacity:
            served.capacity.release(submission.transitions())
        if isinstance(error, TimeoutError):
            raise Problem(503, _NO_ANSWER) from None
        raise no_policy(served.record.name) if type(error) is Gone else as_problem(error) from None
    return revision


def conflict(message: entries.Message) -> Problem:
    given = shown(str(message.id).partition("\0")[0])
    return Problem(409, f"id: {given} was already used for other content", field="id")


def applied(
    worker: Worker, served: Served, sender: str, revision: int, wait: str
) -> Waits[dict[str, Any]]:
    """Waits for the learner if asked to. A `reason` says that waiting was not enough."""
    if wait == "stored":
        return {"applied": False, "revision": revision}
    newer = yield from worker.registry.reach(served, revision)
    if newer is None:
        reason = f"stored, but the learner has not got to it within {WAIT_SECONDS:g} seconds"
        return {"applied": False, "revision": revision, "reason": reason}
    worker.registry.promise(served.record.name)
    skip = newer.record.progress.last_skip
    if skip and skip[0] < revision <= skip[1]:
        return {"applied": False, "revision": revision, "reason": f"logged, but {skip[2]}"}
    aside = newer.record.progress.set_aside.get(sender)
    if aside and aside.latest[0] < revision <= aside.latest[1]:
        reason = f"logged, but {'all' if aside.whole else 'some'} of it is set aside: {aside.why}"
        return {"applied": False, "revision": revision, "reason": reason}
    return {"applied": True, "revision": revision}

"""A client's whole frame in one call: what its players did, and what each should do next."""

from typing import Any

from ...models.errors import Invalid
from ..api.access import LEARN
from ..api.calls import Call
from ..api.replies import Problem, Reply
from ..serving.coroutines import Waits
from ..serving.errors import problem_reply
from ..serving.registry import Served
from ..serving.table_capacity import TableCapacity
from ..serving.worker import Worker
from ..store import entries
from ..store.entries import Message
from ..store.log import Submission
from .act import choice
from .ingest import applied, stored, submit
from .step import PATIENCE_SECONDS

_MOST_ERRORS = 10


def play(worker: Worker, served: Served, call: Call, message: Any) -> Waits[Reply]:
    batches, queries, known = served.messages.play(message)
    steps = sum(len(stretch["actions"]) for _, stretches in batches for stretch in stretches)
    worker.rate_limit.spend(call.grant, (1, 0, 0, max(0, len(queries) - steps)))
    choices, next_actions = [], {}
    for query in queries:
        choices.append(chosen := (yield from _choice(worker, served, call, query, known)))
        if "action" in chosen and served.messages.sarsa:
            next_actions[served.messages.play_query(query, known).get("episode")] = chosen["action"]
    body: dict[str, Any] = {"choices": choices}
    if not steps:
        return Reply(body)
    try:
        worker.auth.keyring.check(call.grant, LEARN, call.policy)
        worker.rate_limit.check(call.grant, (0, 0, 0, steps))
        submission, errors = _read(served, call, batches, known, next_actions)
        pending = submit(worker, served, call, submission, batched=steps)
        revision = yield from stored(worker, served, submission, pending, PATIENCE_SECONDS)
    except (Problem, Invalid) as error:
        return problem_reply(error, body)
    for one in errors[:1]:
        worker.rejections.note(served.record.id, call.sender, str(one))
    body |= {"accepted": submission.accepted, "duplicates": submission.duplicates}
    body |= {"rejected": len(errors), "errors": list(map(str, errors[:_MOST_ERRORS]))}
    body |= yield from applied(worker, served, call.sender, revision, call.wait or "stored")
    return Reply(body, 202 if "reason" in body else 200)


def _choice(
    worker: Worker, served: Served, call: Call, message: Any, known_actions: int | None
) -> Waits[dict[str, Any]]:
    """A bad query has a `detail` in place of an action."""
    try:
        query = served.messages.play_query(message, known_actions)
        reply = yield from choice(worker, served, call, query, begins="previous" not in query)
    except Invalid as error:
        return {"detail": str(error)}
    return dict(reply.body)


def _read(
    served: Served,
    call: Call,
    batches: list[tuple[str, list[Any]]],
    known_actions: int | None,
    next_actions: dict[Any, int],
) -> tuple[Submission, list[Invalid]]:
    messages, errors, read = list[Message](), list[Invalid](), served.messages.batches.read
    for batch_id, stretches in batches:
        steps = [step for one in stretches for step in read(one, known_actions, errors)]
        messages.append(entries.message(call.sender, batch_id, steps))
    # For SARSA. Filled in after the digests are taken, so that a retry is still the same content.
    if next_actions:
        for step in reversed([step for one in messages for step in one.transitions]):
            action = next_actions.pop(step.episode, None)
            step.next_action = action if step.next_action is None else step.next_action
    if served.capacity:
        errors += _leave_out_what_cannot_fit(served.capacity, messages)
    return Submission([one for one in messages if one.transitions], whole=False), errors


def _leave_out_what_cannot_fit(capacity: TableCapacity, messages: list[Message]) -> list[Invalid]:
    """A full table goes on learning the states that it has."""
    steps = [step for one in messages for step in one.transitions]
    try:
        capacity.admit_if_nearly_full(steps)
    except Invalid as error:
        for one in messages:
            one.transitions = [step for step in one.transitions if not capacity.new_states([step])]
        return [error] * (len(steps) - sum(len(one.transitions) for one in messages))
    return []

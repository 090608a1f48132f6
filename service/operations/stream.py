"""An NDJSON stream of transitions: good lines are stored as they come, bad ones reported."""

import time
from typing import Any

from ...models.errors import Invalid
from ...models.transitions import Transition
from ..api import limits
from ..api.access import LEARN
from ..api.bodies import Lines, read_json, too_large
from ..api.calls import Call
from ..api.replies import Problem, Reply, no_policy
from ..serving.coroutines import Waits, pause
from ..serving.errors import as_problem, problem_reply
from ..serving.registry import Served
from ..serving.worker import Worker, find
from ..store import entries
from ..store.log import Submission
from .ingest import applied, as_messages, conflict, cost_of, stored

# How many bad lines one report spells out. All are counted.
MOST_ERRORS = 100
STOPPING = "the service is stopping: send the lines after `line` again"


class Stream:
    """A door calls `feed` until the stream has `ended`, and then sends its `last_reply`."""

    def __init__(self, worker: Worker, served: Served, call: Call) -> None:
        self._worker, self._served, self._call = worker, served, call
        # Set to make it give up waiting for the learner.
        self.stopping = False
        self.ended = False
        self._failure: Problem | None = None
        self._lines = Lines()
        self._totals = {"line": 0, "accepted": 0, "duplicates": 0, "rejected": 0}
        self._revision = served.record.revision
        self._errors: list[dict[str, Any]] = []
        self._errors_in_totals = 0

    def feed(self, chunk: bytes, last: bool = False) -> Waits[bool]:
        """Stores the lines that the chunk completes. Returns whether running totals are due."""
        lines = self._lines.feed(chunk) + (self._lines.finish() if last else [])
        try:
            if not self.ended:
                yield from self._take(lines)
        except Problem as problem:
            self.cut_short(problem)
        self.ended |= last
        return bool(lines) and not self.ended

    def cut_short(self, failure: Problem) -> None:
        self.ended, self._failure = True, failure

    def running_totals(self) -> Waits[bytes]:
        """A line for the client, or nothing if the stream has failed."""
        if (report := (yield from self._report())) is None:
            return b""
        self._errors_in_totals = len(report["errors"])
        return Reply(report).encoded()

    def totals_sent(self) -> None:
        """Later totals leave out the bad lines that the client has now been told of."""
        del self._errors[: self._errors_in_totals]
        self._errors_in_totals = 0

    def last_reply(self, after_running_totals: bool) -> Waits[Reply]:
        if (report := (yield from self._report())) is None:
            assert self._failure
            return problem_reply(self._failure, self._snapshot())
        if after_running_totals or not report["rejected"]:
            return Reply(report, 202 if "reason" in report else 200)
        line, detail = report["errors"][0]["line"], report["errors"][0]["detail"]
        summary = f"{report['rejected']} rejected, the first on line {line}: {detail}"
        return problem_reply(Problem(422, summary), report)

    def _take(self, lines: list[bytes | None]) -> Waits[None]:
        began_with = self._served.record.id
        self._served = yield from find(self._worker, self._call, LEARN)
        if self._served.record.id != began_with:
            raise no_policy(self._call.policy)
        messages, numbers, failures = self._read(lines)
        submission = Submission(messages, False, self._served.messages.builds.generation)
        if messages:
            self._revision = yield from self._store(submission)
        failures += [(numbers[index], conflict(messages[index])) for index in submission.conflicts]
        failed = dict(sorted(failures, key=lambda failure: failure[0]))
        for number in list(failed)[: MOST_ERRORS - len(self._errors)]:
            problem = as_problem(failed[number])
            about = {"line": number, "status": problem.status, "detail": str(problem)}
            self._errors.append(about | problem.extra)
            if number == min(failed):
                self._worker.rejections.note(
                    began_with, self._call.sender, f"line {number}: {problem}"
                )
        self._totals["line"] += len(lines)
        self._totals["accepted"] += submission.accepted
        self._totals["duplicates"] += submission.duplicates
        self._totals["rejected"] += len(failed)

    def _report(self) -> Waits[dict[str, Any] | None]:
        """The totals so far, once the learner has those lines if the request waits for that."""
        if self._failure:
            return None
        report, wait = self._snapshot(), self._call.wait or "applied"
        try:
            who = self._call.sender
            return report | (
                yield from applied(self._worker, self._served, who, self._revision, wait)
            )
        except Problem as problem:
            self.cut_short(problem)
            return None

    def _snapshot(self) -> dict[str, Any]:
        rest = {"applied": False, "revision": self._revision, "errors": self._errors.copy()}
        return {**self._totals, **rest}

    def _read(
        self, lines: list[bytes | None]
    ) -> tuple[list[entries.Message], list[int], list[tuple[int, Exception]]]:
        """The messages in the lines, the line number of each, and the lines that are bad."""
        sender, key, read = self._call.sender, self._call.idempotency_key, self._served.messages
        messages: list[entries.Message] = []
        numbers: list[int] = []
        capacity = self._served.capacity
        failures: list[tuple[int, Exception]] = []
        # Lines without ids share a message, which is much cheaper than one each.
        bare: list[Transition] = []

        def close_run() -> None:
            if bare:
                messages.append(entries.message(sender, None, bare.copy()))
                numbers.append(0)
                bare.clear()

        for number, line in enumerate(lines, self._totals["line"] + 1):
            try:
                if line is None:
                    raise too_large("line", limits.LINE_BYTES)
                if not line or line.isspace():
                    continue
                identified, line_id = read.transitions(read_json(line))
                # Line by line, so that a full table rejects only those that are new.
                if capacity and capacity.may_fill(len(identified), len(line)):
                    capacity.admit([step for step, _ in identified])
            except (Invalid, Problem) as error:
                failures.append((number, error.with_traceback(None)))
                continue
            line_id = line_id or (key and f"{key}\0{number:012}")
            if line_id is None and len(identified) == 1 and identified[0][1] is None:
                bare.append(identified[0][0])
            elif len(identified) == 1 and not bare:
                step, own_id = identified[0]
                messages.append(entries.message(sender, own_id or line_id, [step]))
                numbers.append(number)
            else:
                close_run()
                messages += as_messages(sender, identified, line_id)
                numbers += [number] * (len(messages) - len(numbers))
        close_run()
        return messages, numbers, failures

    def _store(self, submission: Submission) -> Waits[int]:
        """Where a post would be turned away for going too fast, a stream waits."""
        yield from self._pay_for(submission)
        while True:
            try:
                pending = self._worker.appender.submit(self._served.record.id, submission)
                return (yield from stored(self._worker, self._served, submission, pending))
            except Problem as problem:
                if problem.status != 429 or self.stopping:
                    raise
            yield from pause(0.05)

    def _pay_for(self, submission: Submission) -> Waits[None]:
        worker, call = self._worker, self._call
        cost = cost_of(self._served, call, submission.transitions())
        due = time.monotonic() + worker.rate_limit.reserve(call.grant, cost)
        while (left := due - time.monotonic()) > 0:
            if self.stopping:
                raise Problem(503, STOPPING)
            yield from pause(min(left, 0.25))
            worker.auth.keyring.check(call.grant, LEARN, call.policy)


def open_stream(worker: Worker, call: Call) -> Waits[Stream]:
    return Stream(worker, (yield from find(worker, call, LEARN)), call)

"""The routes that a game calls."""

from collections.abc import Iterator

import orjson
from flask import Blueprint, Response, request, stream_with_context

from ..api import responses, schemas
from ..api.access import ACT, LEARN
from ..api.replies import NDJSON, Problem
from ..operations.dispatch import answer
from ..operations.export import export_log
from ..operations.stream import Stream, open_stream, summary
from ..serving.coroutines import run
from . import middleware
from .middleware import allows
from .openapi import IDEMPOTENCY_KEY, SINCE, WAIT, documented

blueprint = Blueprint("act", __name__, url_prefix="/v1/policies/<name>")

_CHUNK_BYTES = 2**16


def _answer(operation: str) -> Response:
    worker, call = middleware.worker(), middleware.call()
    return middleware.respond(run(answer(worker, operation, call, middleware.body())))


@blueprint.post("/act")
@allows(ACT)
@documented([schemas.ActSchema], {200: responses.ChoiceSchema})
def act(name: str) -> Response:
    """Choose an action"""
    return _answer("act")


@blueprint.post("/q")
@allows(ACT)
@documented([schemas.QuerySchema], {200: responses.ValuesSchema})
def q(name: str) -> Response:
    """Get the value of each action"""
    return _answer("q")


@blueprint.post("/step")
@allows(LEARN)
@documented(
    [schemas.BeginSchema, schemas.StepSchema],
    {200: responses.NextActionSchema, 202: responses.NextActionSchema},
    [WAIT, IDEMPOTENCY_KEY],
)
def step(name: str) -> Response:
    """Begin an episode, or report a transition, and get the next action"""
    return _answer("step")


@blueprint.post("/transitions")
@allows(LEARN)
@documented(
    [schemas.TransitionSchema, schemas.BatchSchema, list],
    {200: responses.ReceiptSchema, 202: responses.ReceiptSchema},
    [WAIT, IDEMPOTENCY_KEY],
)
def transitions(name: str) -> Response:
    """Learn from transitions

    As `application/x-ndjson`, the body is any number of such messages, one a line. With that type
    in `Accept` too, running totals come back while the request is still open.
    """
    if not middleware.head().is_stream():
        return _answer("transitions")
    stream = run(open_stream(middleware.worker(), middleware.call()))
    if middleware.head().wants_running_totals():
        return Response(stream_with_context(_running_totals(stream)), content_type=NDJSON)
    try:
        while chunk := request.stream.read(_CHUNK_BYTES):
            run(stream.feed(chunk))
        run(stream.feed(b"", last=True))
        return middleware.respond(summary(run(stream.report())))
    except Problem as problem:
        return middleware.respond(stream.cut_short(problem))


def _running_totals(stream: Stream) -> Iterator[bytes]:
    try:
        # A WSGI read waits until it is filled, so only a line at a time can be answered promptly.
        while chunk := request.stream.readline(_CHUNK_BYTES):
            if run(stream.feed(chunk)):
                report = run(stream.report())
                yield orjson.dumps(report) + b"\n"
                stream.reported(report)
        run(stream.feed(b"", last=True))
        last = run(stream.report())
    except Problem as problem:
        last = stream.cut_short(problem).body
    yield orjson.dumps(last) + b"\n"


@blueprint.get("/transitions")
@documented([], {200: None}, [SINCE])
def log(name: str) -> Response:
    """Read the log

    NDJSON: a line about the policy and what has been pruned, then one transition a line.
    """
    since = middleware.whole_argument("since") or 0
    return Response(export_log(middleware.worker(), name, since), content_type=NDJSON)


@blueprint.get("/stream")
@allows(ACT)
@documented([], {101: None}, [WAIT])
def stream(name: str) -> Response:
    """Open a WebSocket

    Each message is the body of another route plus `op`: `act`, `q`, `step` or `transitions`.
    Replies come in the same order.
    """
    raise Problem(426, "this route is a WebSocket, which `qloop serve` provides")

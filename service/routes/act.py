"""The routes that a game calls."""

from collections.abc import Iterator

from flask import Blueprint, Response, request, stream_with_context

from ..api import responses, schemas
from ..api.access import ACT, LEARN
from ..api.replies import NDJSON, Problem, Reply
from ..operations.dispatch import answer
from ..operations.download import download
from ..operations.export import export_log
from ..operations.stream import Stream, open_stream
from ..serving.coroutines import run
from .middleware import allows, body, call, head, whole_argument, worker
from .openapi import IDEMPOTENCY_KEY, SENDER, SINCE, WAIT, documented

blueprint = Blueprint("act", __name__, url_prefix="/v1/policies/<name>")

_CHUNK_BYTES = 2**16


def _answer(operation: str) -> Reply:
    return run(answer(worker(), operation, call(), body()))


@blueprint.post("/act")
@allows(ACT)
@documented([schemas.ActSchema], {200: responses.ChoiceSchema})
def act(name: str) -> Reply:
    """Choose an action"""
    return _answer("act")


@blueprint.post("/q")
@allows(ACT)
@documented([schemas.QuerySchema], {200: responses.ValuesSchema})
def q(name: str) -> Reply:
    """Get the value of each action"""
    return _answer("q")


@blueprint.post("/step")
@allows(LEARN)
@documented(
    [schemas.BeginSchema, schemas.StepSchema],
    {200: responses.NextActionSchema, 202: responses.NextActionSchema},
    [WAIT, IDEMPOTENCY_KEY],
)
def step(name: str) -> Reply:
    """Begin an episode, or report a transition, and get the next action"""
    return _answer("step")


@blueprint.post("/play")
@allows(ACT)
@documented(
    [schemas.PlaySchema], {200: responses.PlayedSchema, 202: responses.PlayedSchema}, [WAIT]
)
def play(name: str) -> Reply:
    """Report many players' steps and get their next actions, as the clients do"""
    return _answer("play")


@blueprint.get("/local")
@allows(ACT)
@documented([], {200: None, 304: None})
def local(name: str) -> Response:
    """Download a copy to act from

    With the `tag` of an earlier copy in `If-None-Match`, it has only what has changed.
    """
    held = request.headers.get("If-None-Match", "").strip('"')
    content, tag = download(worker(), call(), held)
    headers = {"ETag": f'"{tag}"', "Cache-Control": "no-store"}
    return Response(content, 200 if content else 304, headers, content_type="application/json")


@blueprint.post("/transitions")
@allows(LEARN)
@documented(
    [schemas.TransitionSchema, schemas.BatchSchema, list],
    {200: responses.ReceiptSchema, 202: responses.ReceiptSchema},
    [WAIT, IDEMPOTENCY_KEY, SENDER],
)
def transitions(name: str) -> Reply | Response:
    """Learn from transitions

    As `application/x-ndjson`, the body is any number of such messages, one a line. With that type
    in `Accept` too, running totals come back while the request is still open.
    """
    if not head().is_stream():
        return _answer("transitions")
    stream = run(open_stream(worker(), call()))
    if head().wants_running_totals():
        return Response(stream_with_context(_running_totals(stream)), content_type=NDJSON)
    while not stream.ended:
        chunk = request.stream.read(_CHUNK_BYTES)
        run(stream.feed(chunk, last=not chunk))
    return run(stream.last_reply(False))


def _running_totals(stream: Stream) -> Iterator[bytes]:
    while not stream.ended:
        # A WSGI read waits until it is filled, so only a line at a time can be answered promptly.
        chunk = request.stream.readline(_CHUNK_BYTES)
        if run(stream.feed(chunk, last=not chunk)):
            yield run(stream.running_totals())
            stream.totals_sent()
    yield run(stream.last_reply(True)).encoded()


@blueprint.get("/transitions")
@documented([], {200: None}, [SINCE])
def log(name: str) -> Response:
    """Read the log

    NDJSON: a line about the policy and what has been pruned, then one transition a line.
    """
    since = whole_argument("since") or 0
    return Response(export_log(worker(), name, since), content_type=NDJSON)


@blueprint.get("/stream")
@allows(ACT)
@documented([], {101: None}, [WAIT])
def stream(name: str) -> Reply:
    """Open a WebSocket

    Each message is the body of another route plus `op`, such as `act` or `step`.
    Replies come in the same order. A plain request, as from this page, is refused with 426.
    """
    raise Problem(426, "this route is a WebSocket, which `qloop serve` provides")

"""Between Flask's request and response, and the operations."""

from flask import Response, current_app, g, request

from ...models.errors import Invalid, shown
from ..api import limits
from ..api.bodies import too_large
from ..api.calls import Call, Head
from ..api.replies import Reply
from ..serving.worker import Worker


def worker() -> Worker:
    current: Worker = current_app.extensions["qloop"]
    return current


def head() -> Head:
    if "head" not in g:
        headers = {name.lower(): value for name, value in request.headers}
        version = request.environ.get("SERVER_PROTOCOL", "").removeprefix("HTTP/")
        g.head = Head(
            request.method, request.path, request.args, headers, request.remote_addr or "", version
        )
    known: Head = g.head
    return known


def call() -> Call:
    admitted: Call = g.call
    return admitted


def whole_argument(name: str) -> int | None:
    text = request.args.get(name)
    if text and not (text.isascii() and text.isdigit() and len(text) < 16):
        raise Invalid(f"expected a whole number, 0 or more, got {shown(text)}", name)
    return int(text) if text else None


def flag_argument(name: str) -> bool:
    text = request.args.get(name, "false").lower()
    if text not in ("true", "1", "", "false", "0"):
        raise Invalid(f"expected true or false, got {shown(text)}", name)
    return text not in ("false", "0")


def body(limit: int = limits.BODY_BYTES) -> bytes:
    if (request.content_length or 0) > limit:
        raise too_large("body", limit)
    content = bytearray()
    while chunk := request.stream.read(2**20):
        content += chunk
        if len(content) > limit:
            raise too_large("body", limit)
    return bytes(content)


def respond(reply: Reply) -> Response:
    g.reply = reply
    content = reply.encoded()
    return Response(content, reply.status, list(reply.headers), content_type=reply.content_type)

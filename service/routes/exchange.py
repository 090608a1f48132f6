"""Between Flask's request and response, and the operations."""

from typing import Any

import orjson
from flask import Response, current_app, request

from ...models.errors import Invalid, shown
from ..api import limits
from ..api.bodies import too_large
from ..api.calls import Call, read_call
from ..api.replies import Reply
from ..serving.worker import Worker


def worker() -> Worker:
    current: Worker = current_app.extensions["qloop"]
    return current


def headers() -> Any:
    """The request's headers, which answer `get` in any letter case."""
    return request.headers


def call(name: str) -> Call:
    return read_call(name, request.args, headers())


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
    content = orjson.dumps(reply.body, option=orjson.OPT_APPEND_NEWLINE)
    return Response(content, reply.status, list(reply.headers), content_type=reply.content_type)

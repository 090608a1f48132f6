"""Around every Flask route: its request and reply, access, CORS, counting and logging."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from flask import Blueprint, Response, current_app, g, request

from ...models.errors import Invalid, shown
from ..api import limits
from ..api.access import ADMIN
from ..api.bodies import too_large
from ..api.calls import Call, Head, read_call
from ..api.replies import Reply
from ..operations.dispatch import OPERATIONS
from ..serving.worker import Worker

View = TypeVar("View", bound=Callable[..., Any])

blueprint = Blueprint("middleware", __name__)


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
    headers = list(reply.headers)
    return Response(reply.encoded(), reply.status, headers, content_type=reply.content_type)


def allows(role: int | None, *, any_scope: bool = False) -> Callable[[View], View]:
    """None opens the view to everyone. With `any_scope`, it minds a key's policies itself."""

    def register(view: View) -> View:
        vars(view)["access"] = role, any_scope
        return view

    return register


@blueprint.before_app_request
def admit() -> None:
    g.came = perf_counter()
    view = current_app.view_functions.get(request.endpoint or "")
    if view is None or request.method == "OPTIONS" or request.blueprint == "swagger_ui":
        return
    # Unless it `allows` more, a view needs an admin key for the whole service, or for its policy.
    role, any_scope = getattr(view, "access", (ADMIN, False))
    if role is not None:
        auth, policy = worker().auth, (request.view_args or {}).get("name")
        parameters = getattr(view, "query_parameters", ())
        g.call = read_call(policy or "", head(), auth.grant(head()), parameters)
        auth.keyring.check(g.call.grant, role, "" if any_scope else policy)


@blueprint.after_app_request
def account(response: Response) -> Response:
    last_part = request.path.rpartition("/")[2]
    route = last_part if last_part in OPERATIONS and request.method == "POST" else "other"
    reply = g.get("reply") or Reply({}, response.status_code)
    response.headers.extend(worker().cors(head()))
    response.headers.extend(worker().record(route, g.came, head(), g.get("call"), reply))
    return response

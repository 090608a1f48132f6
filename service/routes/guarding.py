"""What happens before and after every Flask route: access, CORS, counting and logging."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from flask import Blueprint, Response, current_app, g, request

from ..api.access import ADMIN
from ..api.calls import read_call
from ..api.replies import Reply
from ..operations.dispatch import OPERATIONS
from . import exchange

View = TypeVar("View", bound=Callable[..., Any])

blueprint = Blueprint("guarding", __name__)

# A view that is not listed here needs an admin key for the whole service, or for its policy.
_roles: dict[Callable[..., Any], tuple[int | None, bool]] = {}


def allows(role: int | None, *, any_scope: bool = False) -> Callable[[View], View]:
    """None opens the view to everyone. With `any_scope`, it minds a key's policies itself."""

    def register(view: View) -> View:
        _roles[view] = role, any_scope
        return view

    return register


@blueprint.before_app_request
def admit() -> None:
    g.came = perf_counter()
    view = current_app.view_functions.get(request.endpoint or "")
    if view is None or request.method == "OPTIONS" or request.blueprint == "swagger_ui":
        return
    role, any_scope = _roles.get(view, (ADMIN, False))
    if role is not None:
        gate, policy = exchange.worker().gate, (request.view_args or {}).get("name")
        head, parameters = exchange.head(), getattr(view, "query_parameters", ())
        g.call = read_call(policy or "", head, gate.grant(head), parameters)
        gate.keyring.check(g.call.grant, role, "" if any_scope else policy)


@blueprint.after_app_request
def account(response: Response) -> Response:
    worker, last_part = exchange.worker(), request.path.rpartition("/")[2]
    route = last_part if last_part in OPERATIONS and request.method == "POST" else "other"
    worker.counters.count(route, response.status_code, perf_counter() - g.came)
    reply = g.get("reply") or Reply({}, response.status_code)
    response.headers.extend(worker.report(exchange.head(), g.get("call"), reply))
    return response

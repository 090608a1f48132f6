"""The routes for whoever runs the service: health, metrics and players' tokens."""

from flask import Blueprint, Response

from ..api import responses
from ..api.access import ADMIN, ROLES
from ..api.admin_schemas import TokenSchema, load
from ..api.bodies import read_json
from ..api.replies import Reply
from . import middleware
from .middleware import allows
from .openapi import documented

blueprint = Blueprint("health", __name__)


@blueprint.get("/healthz")
@allows(None)
@documented([], {200: responses.HealthSchema})
def alive() -> Response:
    """Check that the service is running"""
    return middleware.respond(Reply({"status": "ok"}))


@blueprint.get("/readyz")
@allows(None)
@documented([], {200: responses.HealthSchema})
def ready() -> Response:
    """Check that the policies are loaded

    A worker takes no request until they are, and stays ready while the store or the learner is
    down, since it can still choose actions.
    """
    return middleware.respond(Reply({"status": "ready"}))


@blueprint.get("/metrics")
@documented([], {200: None})
def metrics() -> Response:
    """Read the Prometheus metrics"""
    from ..operations.metrics import exposition

    return Response(
        exposition(middleware.worker()), content_type="text/plain; version=0.0.4; charset=utf-8"
    )


@blueprint.post("/v1/tokens")
@allows(ADMIN, any_scope=True)
@documented([TokenSchema], {201: responses.MintedSchema})
def mint_token() -> Response:
    """Make a signed, expiring token for one player"""
    asked = load(TokenSchema(), read_json(middleware.body()))
    token, expires = middleware.worker().auth.keyring.token(
        middleware.call().grant,
        asked["player"],
        ROLES.index(asked["role"]),
        asked.get("policies"),
        asked["seconds"],
    )
    return middleware.respond(Reply({"token": token, "expires": expires}, 201))

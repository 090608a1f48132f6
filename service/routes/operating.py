"""The routes for whoever runs the service: health, metrics and players' tokens."""

from flask import Blueprint, Response

from ..api import documents
from ..api.access import ADMIN, ROLES
from ..api.bodies import read_json
from ..api.changes import TokenSchema, load
from ..api.replies import Reply
from . import exchange
from .guarding import allows
from .openapi import documented

blueprint = Blueprint("operating", __name__)


@blueprint.get("/healthz")
@allows(None)
@documented([], {200: documents.HealthSchema})
def alive() -> Response:
    """Check that the service is running"""
    return exchange.respond(Reply({"status": "ok"}))


@blueprint.get("/readyz")
@allows(None)
@documented([], {200: documents.HealthSchema})
def ready() -> Response:
    """Check that the policies are loaded

    A worker takes no request until they are, and stays ready while the store or the learner is
    down, since it can still choose actions.
    """
    return exchange.respond(Reply({"status": "ready"}))


@blueprint.get("/metrics")
@documented([], {200: None})
def metrics() -> Response:
    """Read the Prometheus metrics"""
    from ..operations.metrics import exposition

    return Response(
        exposition(exchange.worker()), content_type="text/plain; version=0.0.4; charset=utf-8"
    )


@blueprint.post("/v1/tokens")
@allows(ADMIN, any_scope=True)
@documented([TokenSchema], {201: documents.MintedSchema})
def mint_token() -> Response:
    """Make a signed, expiring token for one player"""
    asked = load(TokenSchema(), read_json(exchange.body()))
    token, expires = exchange.worker().gate.keyring.token(
        exchange.call().grant,
        asked["player"],
        ROLES.index(asked["role"]),
        asked.get("policies"),
        asked["seconds"],
    )
    return exchange.respond(Reply({"token": token, "expires": expires}, 201))

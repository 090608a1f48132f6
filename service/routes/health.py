"""The routes for whoever runs the service: health, metrics and players' tokens."""

from flask import Blueprint, Response

from ..api import responses
from ..api.access import ADMIN, ROLES
from ..api.admin_schemas import TokenSchema, load
from ..api.bodies import read_json
from ..api.replies import Reply
from .middleware import allows, body, call, worker
from .openapi import documented

blueprint = Blueprint("health", __name__)


@blueprint.get("/healthz")
@allows(None)
@documented([], {200: responses.HealthSchema})
def alive() -> Reply:
    """Check that the service is running"""
    return Reply({"status": "ok"})


@blueprint.get("/readyz")
@allows(None)
@documented([], {200: responses.HealthSchema})
def ready() -> Reply:
    """Check that the policies are loaded

    A worker takes no request until they are, and stays ready while the store or the learner is
    down, since it can still choose actions.
    """
    return Reply({"status": "ready"})


@blueprint.get("/metrics")
@documented([], {200: None})
def metrics() -> Response:
    """Read the Prometheus metrics"""
    from ..operations.metrics import exposition

    return Response(exposition(worker()), content_type="text/plain; version=0.0.4; charset=utf-8")


@blueprint.post("/v1/tokens")
@allows(ADMIN, any_scope=True)
@documented([TokenSchema], {201: responses.MintedSchema})
def mint_token() -> Reply:
    """Make a signed, expiring token for one player"""
    asked = load(TokenSchema(), read_json(body()))
    keyring, role = worker().auth.keyring, ROLES.index(asked["role"])
    token, expires = keyring.token(
        call().grant, asked["player"], role, asked.get("policies"), asked["seconds"]
    )
    return Reply({"token": token, "expires": expires}, 201)

"""Health checks."""

from flask import Blueprint, Response

from ..api import documents
from ..api.replies import Reply
from . import exchange
from .openapi import documented

blueprint = Blueprint("health", __name__)


@blueprint.get("/healthz")
@documented([], {200: documents.HealthSchema})
def alive() -> Response:
    """Check that the service is running"""
    return exchange.respond(Reply({"status": "ok"}))


@blueprint.get("/readyz")
@documented([], {200: documents.HealthSchema})
def ready() -> Response:
    """Check that the policies are loaded

    A worker takes no request until they are, and stays ready while the store or the learner is
    down, since it can still choose actions.
    """
    return exchange.respond(Reply({"status": "ready"}))

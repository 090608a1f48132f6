"""The Flask application: the whole HTTP API, under `qloop serve` or any WSGI server."""

import os

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from .api.replies import Problem
from .routes import act, dashboard, health, inference, middleware, openapi, policies
from .serving.errors import problem_reply
from .serving.worker import Worker
from .settings import Settings


def create_app(worker: Worker | None = None) -> Flask:
    """Without a worker, it opens the store named by QLOOP_STORE, and honours QLOOP_ADMIN_KEY."""
    app = Flask(__name__, static_folder=None)
    app.url_map.strict_slashes = False
    store = os.environ.get("QLOOP_STORE", Settings.store)
    app.extensions["qloop"] = worker or Worker(
        Settings(store=store, admin_key=os.environ.get("QLOOP_ADMIN_KEY", ""))
    )
    for routes in (middleware, dashboard, inference, act, policies, health, openapi):
        app.register_blueprint(routes.blueprint)
    app.register_blueprint(openapi.swagger_ui)
    app.register_error_handler(Exception, _problem)
    return app


def _problem(error: Exception) -> Response:
    """Flask's own refusals are put in the same form as any other."""
    allowed = error.valid_methods if isinstance(error, MethodNotAllowed) else None
    if allowed:
        error = Problem(405, f"this route takes {', '.join(sorted(allowed))}")
    elif isinstance(error, HTTPException):
        detail = "there is no such route; see /docs" if error.code == 404 else error.description
        error = Problem(error.code or 500, detail or error.name)
    reply = problem_reply(error)
    if request.path.startswith("/v2"):
        reply.body["error"] = reply.body["detail"]  # where that protocol's clients look
    response = middleware.respond(reply)
    response.allow.update(allowed or ())
    return response

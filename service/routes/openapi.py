"""The OpenAPI document, generated from the routes and their schemas."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from flask import Blueprint, Response, current_app
from flask_swagger_ui import get_swaggerui_blueprint
from marshmallow import Schema

from ..api import responses
from ..api.replies import JSON, PROBLEM_JSON, Reply
from . import tour
from .middleware import allows, respond

_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The policy's name.",
    "schema": {"type": "string"},
    "example": tour.POLICY,
}


def query_parameter(name: str, description: str, **schema: Any) -> dict[str, Any]:
    return {"name": name, "in": "query", "description": description, "schema": schema}


WAIT = query_parameter(
    "wait",
    "Reply once the transitions are on disk, or once answers include them.",
    type="string",
    enum=["stored", "applied"],
)
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "An id for a message that has none.",
    "schema": {"type": "string"},
}
SENDER = {
    "name": "Qloop-Sender",
    "in": "header",
    "description": "Which player this is from. A player's token says so itself.",
    "schema": {"type": "string"},
    "example": tour.SENDER,
}
SINCE = query_parameter(
    "since", "Leave out the transitions up to this revision.", type="integer", minimum=0
)
TRIAL = query_parameter("trial", "Serve the upload only once it has won a trial.", type="boolean")

blueprint = Blueprint("openapi", __name__)
swagger_ui = get_swaggerui_blueprint(
    "/docs",
    "/openapi.json",
    config={
        "app_name": "qloop",
        "validatorUrl": None,
        "tryItOutEnabled": True,
        "layout": "BaseLayout",
    },
)


def documented(
    bodies: Sequence[type[Schema] | type[list[Any]]],
    replies: Mapping[int, type[Schema] | None],
    parameters: Sequence[dict[str, Any]] = (),
) -> Callable[[Callable[..., Reply | Response]], Callable[..., Response]]:
    """Puts a view in the document. Its docstring gives the summary and the description.

    The view may return a `Reply`. A query parameter that is not among `parameters` is refused.
    """

    def register(view: Callable[..., Reply | Response]) -> Callable[..., Response]:
        @wraps(view)
        def responding(**arguments: str) -> Response:
            reply = view(**arguments)
            return respond(reply) if isinstance(reply, Reply) else reply

        summary, _, description = (inspect.getdoc(view) or "").partition("\n\n")
        answers = {str(status): _response(status, schema) for status, schema in replies.items()}
        problem = {PROBLEM_JSON: {"schema": responses.ProblemSchema}}
        operation: dict[str, Any] = {
            "operationId": view.__name__,
            "summary": summary,
            "description": description,
            "parameters": list(parameters),
            "responses": {**answers, "default": {"description": "A problem", "content": problem}},
        }
        if bodies:
            forms = [{"type": "array"} if body is list else body for body in bodies]
            schema = forms[0] if len(forms) == 1 else {"anyOf": forms}
            operation["requestBody"] = {"required": True, "content": {JSON: {"schema": schema}}}
        in_query = [one["name"] for one in parameters if one["in"] == "query"]
        vars(responding).update(operation=operation, query_parameters=in_query)
        return responding

    return register


def _response(status: int, schema: type[Schema] | None) -> dict[str, Any]:
    content = {"content": {JSON: {"schema": schema}}} if schema else {}
    return {"description": HTTPStatus(status).phrase, **content}


def _on_tour(operation: dict[str, Any], title: str, examples: dict[str, Any]) -> dict[str, Any]:
    shown = operation | {"tags": [title]}
    if examples:
        named = {name: {"summary": name, "value": value} for name, value in examples.items()}
        content = operation["requestBody"]["content"][JSON] | {"examples": named}
        shown["requestBody"] = operation["requestBody"] | {"content": {JSON: content}}
    return shown


@blueprint.get("/openapi.json")
@allows(None)
def document() -> Response:
    from apispec import APISpec
    from apispec.ext.marshmallow import MarshmallowPlugin

    spec = APISpec(
        "qloop",
        version("qloop"),
        "3.1.0",
        [MarshmallowPlugin()],
        info={"description": tour.INTRODUCTION},
        security=[{}, {"key": []}],
    )
    spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    rules = {
        operation["operationId"]: (rule, operation)
        for rule in current_app.url_map.iter_rules()
        if (operation := getattr(current_app.view_functions[rule.endpoint], "operation", None))
    }
    for group in tour.GROUPS:
        spec.tag({"name": group.title, "description": group.about})
        for name, examples in group.operations.items():
            rule, operation = rules.pop(name)
            (method,) = set(rule.methods or ()) - {"HEAD", "OPTIONS"}
            spec.path(
                re.sub(r"<(\w+)>", r"{\1}", rule.rule),
                operations={method.lower(): _on_tour(operation, group.title, examples)},
                parameters=[_NAME] if "name" in rule.arguments else [],
            )
    assert not rules, f"the tour leaves out {list(rules)}"
    content = spec.to_dict()
    # Replies may gain fields, so only requests are closed to unknown ones.
    for name, schema in content["components"]["schemas"].items():
        if hasattr(responses, f"{name}Schema"):
            schema.pop("additionalProperties", None)
    return respond(Reply(content))

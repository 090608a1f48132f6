"""The routes that list, create and delete policies."""

from flask import Blueprint, Response

from ..api import documents
from ..api.access import ACT, ADMIN
from ..api.blank import BlankSchema
from ..api.bodies import read_json
from ..api.changes import PatchSchema
from ..operations import policies, versions
from . import exchange
from .guarding import allows
from .openapi import documented

blueprint = Blueprint("policies", __name__, url_prefix="/v1/policies")


@blueprint.get("")
@allows(ADMIN, any_scope=True)
@documented([], {200: documents.PoliciesSchema})
def list_policies() -> Response:
    """List the policies"""
    return exchange.respond(
        policies.list_policies(exchange.worker(), exchange.call().grant.policies)
    )


@blueprint.get("/<name>")
@documented([], {200: documents.PolicySchema})
def describe(name: str) -> Response:
    """Describe a policy"""
    return exchange.respond(policies.describe(exchange.worker(), exchange.call()))


@blueprint.put("/<name>")
@allows(ACT)
@documented([BlankSchema], {200: documents.PolicySchema, 201: documents.PolicySchema})
def create(name: str) -> Response:
    """Create a blank policy

    If the name exists, nothing changes: the reply is 200 for the same spaces, and otherwise 409.
    """
    return exchange.respond(policies.create(exchange.worker(), exchange.call(), exchange.body()))


@blueprint.patch("/<name>")
@documented([PatchSchema], {200: documents.PolicySchema, 202: documents.PolicySchema})
def configure(name: str) -> Response:
    """Change the learning settings"""
    return exchange.respond(versions.configure(exchange.worker(), name, read_json(exchange.body())))


@blueprint.delete("/<name>")
@documented([], {204: None})
def delete(name: str) -> Response:
    """Delete a policy, with its log and its versions"""
    policies.delete(exchange.worker(), name)
    return Response(status=204)

"""The admin's routes: policies, their settings and their versions."""

import io

from flask import Blueprint, Response, request, send_file

from ...models.errors import Invalid
from ...models.files import ENCODERS
from ..api import limits, responses
from ..api.access import ACT, ADMIN
from ..api.admin_schemas import BlankSchema, PatchSchema, RebuildSchema, RollbackSchema
from ..api.bodies import read_json
from ..operations import policies, versions
from ..operations.export import export
from ..operations.senders import senders
from . import middleware
from .middleware import allows
from .openapi import SINCE, TRIAL, documented, query_parameter

blueprint = Blueprint("policies", __name__, url_prefix="/v1/policies")

_CHANGED = {200: responses.PolicySchema, 202: responses.PolicySchema}


@blueprint.get("")
@allows(ADMIN, any_scope=True)
@documented([], {200: responses.PoliciesSchema})
def list_policies() -> Response:
    """List the policies"""
    return middleware.respond(
        policies.list_policies(middleware.worker(), middleware.call().grant.policies)
    )


@blueprint.get("/<name>")
@documented([], {200: responses.PolicySchema})
def describe(name: str) -> Response:
    """Describe a policy"""
    return middleware.respond(policies.describe(middleware.worker(), middleware.call()))


@blueprint.put("/<name>")
@allows(ACT)
@documented([BlankSchema], {200: responses.PolicySchema, 201: responses.PolicySchema})
def create(name: str) -> Response:
    """Create a blank policy

    If the name exists, nothing changes: the reply is 200 for the same spaces, and otherwise 409.
    """
    return middleware.respond(
        policies.create(middleware.worker(), middleware.call(), middleware.body())
    )


@blueprint.patch("/<name>")
@documented([PatchSchema], _CHANGED)
def configure(name: str) -> Response:
    """Change the learning settings"""
    return middleware.respond(
        versions.configure(middleware.worker(), name, read_json(middleware.body()))
    )


@blueprint.delete("/<name>")
@documented([], {204: None})
def delete(name: str) -> Response:
    """Delete a policy, with its log and its versions"""
    policies.delete(middleware.worker(), name)
    return Response(status=204)


@blueprint.get("/<name>/versions")
@documented([], {200: responses.VersionsSchema})
def list_versions(name: str) -> Response:
    """List the saved versions"""
    return middleware.respond(versions.list_versions(middleware.worker(), name))


@blueprint.post("/<name>/versions")
@documented([], {201: responses.PolicySchema, 202: responses.PolicySchema}, [TRIAL])
def add_version(name: str) -> Response:
    """Save the current values as a version, or upload one

    With no body, or `{}`, it saves. Otherwise the body is a policy file, which is read as data.
    """
    content = middleware.body(limits.UPLOAD_BYTES)
    trial = middleware.flag_argument("trial")
    if len(content) < 20 and b"".join(content.split()) in (b"", b"{}"):
        if trial:
            raise Invalid("only an upload can be tried: send a policy file as the body", "trial")
        return middleware.respond(versions.save(middleware.worker(), name))
    return middleware.respond(versions.upload(middleware.worker(), name, content, trial))


@blueprint.get("/<name>/export")
@documented(
    [],
    {200: None},
    [
        query_parameter(
            "format",
            "By default json for a table, and pt for a network.",
            type="string",
            enum=list(ENCODERS),
        ),
        query_parameter(
            "version", "A saved version, instead of the served values.", type="integer", minimum=1
        ),
    ],
)
def export_file(name: str) -> Response:
    """Download the policy as a file"""
    content, ending = export(
        middleware.worker(), name, request.args.get("format"), middleware.whole_argument("version")
    )
    return send_file(io.BytesIO(content), as_attachment=True, download_name=f"{name}.{ending}")


@blueprint.post("/<name>/rollback")
@documented([RollbackSchema], _CHANGED)
def roll_back(name: str) -> Response:
    """Serve a saved version again"""
    return middleware.respond(
        versions.roll_back(middleware.worker(), name, read_json(middleware.body()))
    )


@blueprint.get("/<name>/senders")
@documented([], {200: responses.SendersSchema}, [SINCE])
def list_senders(name: str) -> Response:
    """See who sent the latest 100,000 transitions, or those since a revision"""
    return middleware.respond(
        senders(middleware.worker(), name, middleware.whole_argument("since"))
    )


@blueprint.post("/<name>/rebuild")
@documented([RebuildSchema], _CHANGED)
def rebuild(name: str) -> Response:
    """Learn again from a version, without one sender's transitions"""
    return middleware.respond(
        versions.rebuild(middleware.worker(), name, read_json(middleware.body()))
    )

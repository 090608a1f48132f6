"""The admin's routes: policies, their settings and their versions."""

import io

from flask import Blueprint, Response, request, send_file

from ...models.errors import Invalid
from ...models.files import ENCODERS
from ..api import limits, responses
from ..api.access import ACT, ADMIN
from ..api.admin_schemas import BlankSchema, PatchSchema, RebuildSchema, RollbackSchema, TrustSchema
from ..api.bodies import read_json
from ..api.replies import Reply
from ..operations import policies, versions
from ..operations.export import export
from ..operations.senders import senders
from .middleware import allows, body, call, flag_argument, whole_argument, worker
from .openapi import SINCE, TRIAL, documented, query_parameter

blueprint = Blueprint("policies", __name__, url_prefix="/v1/policies")

_CHANGED = {200: responses.PolicySchema, 202: responses.PolicySchema}


@blueprint.get("")
@allows(ADMIN, any_scope=True)
@documented([], {200: responses.PoliciesSchema})
def list_policies() -> Reply:
    """List the policies"""
    return policies.list_policies(worker(), call().grant.policies)


@blueprint.get("/<name>")
@documented([], {200: responses.PolicySchema})
def describe(name: str) -> Reply:
    """Describe a policy"""
    return policies.describe(worker(), call())


@blueprint.put("/<name>")
@allows(ACT)
@documented([BlankSchema], {200: responses.PolicySchema, 201: responses.PolicySchema})
def create(name: str) -> Reply:
    """Create a blank policy

    If the name exists, nothing changes: the reply is 200 for the same spaces, and otherwise 409.
    """
    return policies.create(worker(), call(), body())


@blueprint.patch("/<name>")
@documented([PatchSchema], _CHANGED)
def configure(name: str) -> Reply:
    """Change the learning settings, or add fields, choices or actions"""
    return versions.configure(worker(), name, read_json(body()))


@blueprint.delete("/<name>")
@documented([], {204: None})
def delete(name: str) -> Response:
    """Delete a policy, with its log and its versions"""
    policies.delete(worker(), name)
    return Response(status=204)


@blueprint.get("/<name>/versions")
@documented([], {200: responses.VersionsSchema})
def list_versions(name: str) -> Reply:
    """List the saved versions"""
    return versions.list_versions(worker(), name)


@blueprint.post("/<name>/versions")
@documented([], {201: responses.PolicySchema, 202: responses.PolicySchema}, [TRIAL])
def add_version(name: str) -> Reply:
    """Save the current values as a version, or upload one

    With no body, or `{}`, it saves. Otherwise the body is a policy file, which is read as data.
    """
    content = body(limits.UPLOAD_BYTES)
    trial = flag_argument("trial")
    if len(content) < 20 and b"".join(content.split()) in (b"", b"{}"):
        if trial:
            raise Invalid("only an upload can be tried: send a policy file as the body", "trial")
        return versions.save(worker(), name)
    return versions.upload(worker(), name, content, trial)


@blueprint.get("/<name>/export")
@documented(
    [],
    {200: None},
    [
        query_parameter(
            "format",
            "By default json for a table, and pt (without TorchScript, safetensors) for a network.",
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
    content, ending = export(worker(), name, request.args.get("format"), whole_argument("version"))
    return send_file(io.BytesIO(content), as_attachment=True, download_name=f"{name}.{ending}")


@blueprint.post("/<name>/rollback")
@documented([RollbackSchema], _CHANGED)
def roll_back(name: str) -> Reply:
    """Serve a saved version again"""
    return versions.roll_back(worker(), name, read_json(body()))


@blueprint.get("/<name>/senders")
@documented(
    [],
    {200: responses.SendersSchema},
    [SINCE, query_parameter("search", "Only senders whose name contains this.", type="string")],
)
def list_senders(name: str) -> Reply:
    """See who sent the latest 100,000 transitions, or those since a revision"""
    return senders(worker(), name, whole_argument("since"), request.args.get("search", ""))


@blueprint.post("/<name>/trust")
@documented([TrustSchema], _CHANGED)
def trust(name: str) -> Reply:
    """Learn from a sender whatever the others report"""
    return versions.trust(worker(), name, read_json(body()))


@blueprint.post("/<name>/accept-rewards")
@documented([], _CHANGED)
def accept_rewards(name: str) -> Reply:
    """Accept that the game's rewards have changed, and learn the new ones

    Unless a change is being held back, this is refused with 409.
    """
    return versions.accept_rewards(worker(), name)


@blueprint.post("/<name>/rebuild")
@documented([RebuildSchema], _CHANGED)
def rebuild(name: str) -> Reply:
    """Undo a sender: learn again from a version, without its transitions"""
    return versions.rebuild(worker(), call(), read_json(body()))

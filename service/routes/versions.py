"""The routes that save, upload, restore and rebuild versions."""

import io

from flask import Blueprint, Response, request, send_file

from ...models.errors import Invalid
from ...models.files import ENCODERS
from ..api import documents, limits
from ..api.bodies import read_json
from ..api.changes import RebuildSchema, RollbackSchema
from ..operations import versions
from ..operations.exporting import export
from ..operations.senders import senders
from . import exchange
from .openapi import SINCE, TRIAL, documented, query_parameter

blueprint = Blueprint("versions", __name__, url_prefix="/v1/policies/<name>")

_CHANGED = {200: documents.PolicySchema, 202: documents.PolicySchema}


@blueprint.get("/versions")
@documented([], {200: documents.VersionsSchema})
def list_versions(name: str) -> Response:
    """List the saved versions"""
    return exchange.respond(versions.list_versions(exchange.worker(), name))


@blueprint.post("/versions")
@documented([], {201: documents.PolicySchema, 202: documents.PolicySchema}, [TRIAL])
def add_version(name: str) -> Response:
    """Save the current values as a version, or upload one

    With no body, or `{}`, it saves. Otherwise the body is a policy file, which is read as data.
    """
    content = exchange.body(limits.UPLOAD_BYTES)
    trial = exchange.flag_argument("trial")
    if len(content) < 20 and b"".join(content.split()) in (b"", b"{}"):
        if trial:
            raise Invalid("only an upload can be tried: send a policy file as the body", "trial")
        return exchange.respond(versions.save(exchange.worker(), name))
    return exchange.respond(versions.upload(exchange.worker(), name, content, trial))


@blueprint.get("/export")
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
        exchange.worker(), name, request.args.get("format"), exchange.whole_argument("version")
    )
    return send_file(io.BytesIO(content), as_attachment=True, download_name=f"{name}.{ending}")


@blueprint.post("/rollback")
@documented([RollbackSchema], _CHANGED)
def roll_back(name: str) -> Response:
    """Serve a saved version again"""
    return exchange.respond(versions.roll_back(exchange.worker(), name, read_json(exchange.body())))


@blueprint.get("/senders")
@documented([], {200: documents.SendersSchema}, [SINCE])
def list_senders(name: str) -> Response:
    """See who sent the latest 100,000 transitions, or those since a revision"""
    return exchange.respond(senders(exchange.worker(), name, exchange.whole_argument("since")))


@blueprint.post("/rebuild")
@documented([RebuildSchema], _CHANGED)
def rebuild(name: str) -> Response:
    """Learn again from a version, without one sender's transitions"""
    return exchange.respond(versions.rebuild(exchange.worker(), name, read_json(exchange.body())))

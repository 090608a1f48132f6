"""The Open Inference Protocol (KServe's v2), over REST."""

from importlib.metadata import version as installed_version

from flask import Blueprint, Response, request

from ...models.errors import Invalid
from ..api import tensors
from ..api.access import ACT
from ..api.replies import Problem, Reply
from ..operations import act
from ..serving.coroutines import run
from ..serving.registry import Served
from ..serving.worker import find
from .middleware import allows, body, call, respond, worker

blueprint = Blueprint("inference", __name__, url_prefix="/v2")


def _served(version: str | None) -> Served:
    served = run(find(worker(), call()))
    if version not in (None, str(served.record.version)):
        raise Problem(404, f"the version being served is {served.record.version}")
    return served


@blueprint.get("/health/live")
@blueprint.get("/health/ready")
@allows(None)
def health() -> Response:
    return respond(Reply({request.path.rstrip("/").rpartition("/")[2]: True}))


@blueprint.get("")
@allows(ACT, any_scope=True)
def server() -> Response:
    about = {"name": "qloop", "version": installed_version("qloop"), "extensions": []}
    return respond(Reply(about))


@blueprint.get("/models/<name>/ready")
@blueprint.get("/models/<name>/versions/<version>/ready")
@allows(ACT)
def model_ready(name: str, version: str | None = None) -> Response:
    return respond(Reply({"name": _served(version).record.name, "ready": True}))


@blueprint.get("/models/<name>")
@blueprint.get("/models/<name>/versions/<version>")
@allows(ACT)
def model(name: str, version: str | None = None) -> Response:
    record = _served(version).record
    about = {"name": name, "versions": [str(record.version)], "platform": "qloop"}
    ends = {
        "inputs": tensors.inputs_of(record.description),
        "outputs": tensors.outputs_of(record.description),
    }
    return respond(Reply(about | ends))


@blueprint.post("/models/<name>/infer")
@blueprint.post("/models/<name>/versions/<version>/infer")
@allows(ACT)
def infer(name: str, version: str | None = None) -> Response:
    served, length = _served(version), request.headers.get("Inference-Header-Content-Length")
    if length is not None and not (length.isdecimal() and len(length) < 10):
        raise Invalid("expected a count of bytes", "Inference-Header-Content-Length")
    description = served.record.description
    asked, query = tensors.read_request(body(), int(length) if length else None, description)
    reply = run(act.q(worker(), served, call(), query)).body
    about = {"model_name": name, "model_version": str(reply["version"])}
    about |= {"id": asked["id"]} if type(asked.get("id")) is str else {}
    return respond(Reply(about | {"outputs": tensors.write_outputs(asked, reply, description)}))

"""The dashboard's pages, the routes that only it needs, and the clients as downloads."""

from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, request, send_from_directory

from ..api import responses
from ..api.access import ADMIN
from ..api.replies import Reply
from ..operations import inspecting
from .middleware import allows, call, whole_argument, worker
from .openapi import documented, query_parameter

blueprint = Blueprint("dashboard", __name__)

_PAGES = Path(__file__).parent.parent / "dashboard"
# Windows may have other types registered for these endings, which browsers would refuse.
_TYPES = {
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".html": "text/html",
}
_POLICY = "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"


def _file(folder: Path, name: str) -> Response:
    mimetype = _TYPES.get(Path(name).suffix, "text/plain")
    response = send_from_directory(folder, name, mimetype=mimetype)
    response.headers["Content-Security-Policy"] = _POLICY
    return response


@blueprint.get("/")
@allows(None)
def home() -> Response:
    return _file(_PAGES, "index.html")


@blueprint.get("/dashboard/<path:file>")
@allows(None)
def asset(file: str) -> Response:
    return _file(_PAGES, file)


@blueprint.get("/clients/<path:file>")
@allows(None)
def client(file: str) -> Response:
    return _file(Path(str(files("qloop.clients"))), file)


@blueprint.get("/v1/verdicts")
@allows(ADMIN, any_scope=True)
@documented([], {200: responses.VerdictsSchema})
def verdicts() -> Reply:
    """See whether each policy is getting better, and what is wrong with it"""
    return inspecting.verdicts(worker(), call().grant.policies)


@blueprint.get("/v1/policies/<name>/activity")
@documented([], {200: responses.ActivitySchema})
def activity(name: str) -> Reply:
    """See how it is doing: recent figures, what is wrong, refused input and local players"""
    return inspecting.activity(worker(), name)


@blueprint.get("/v1/policies/<name>/table")
@documented(
    [],
    {200: responses.RowsSchema},
    [
        query_parameter("search", "Only states that contain this.", type="string"),
        query_parameter("offset", "How many rows to pass over.", type="integer", minimum=0),
        query_parameter("limit", "How many rows: 50, or up to 1,000.", type="integer", minimum=1),
    ],
)
def table(name: str) -> Reply:
    """Browse a table's rows"""
    offset, limit = whole_argument("offset") or 0, whole_argument("limit") or 50
    search = request.args.get("search", "")
    return inspecting.table_rows(worker(), name, search, offset, limit)

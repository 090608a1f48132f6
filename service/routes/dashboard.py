"""The dashboard's pages, the routes that only it needs, and the clients as downloads."""

from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, request, send_from_directory

from ..api import responses
from ..operations import inspecting
from . import middleware
from .middleware import allows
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
    response = send_from_directory(
        folder, name, mimetype=_TYPES.get(Path(name).suffix, "text/plain")
    )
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


@blueprint.get("/v1/policies/<name>/activity")
@documented([], {200: responses.ActivitySchema})
def activity(name: str) -> Response:
    """See recent figures, refused input, and hints on why it may not be learning"""
    return middleware.respond(inspecting.activity(middleware.worker(), name))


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
def table(name: str) -> Response:
    """Browse a table's rows"""
    offset, limit = (
        middleware.whole_argument("offset") or 0,
        middleware.whole_argument("limit") or 50,
    )
    search = request.args.get("search", "")
    return middleware.respond(
        inspecting.table_rows(middleware.worker(), name, search, offset, limit)
    )

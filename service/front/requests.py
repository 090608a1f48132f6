"""What the front needs to know of a request, to answer it or leave it to Flask."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from ..api.calls import Head

_ROUTE = re.compile(r"/v1/policies/([^/]+)/([a-z]+)/?")

# How long a client may stay silent in the middle of a request, or between two.
QUIET_SECONDS = 75.0
# Parsing a larger body would hold up the loop for more than a few milliseconds.
SMALL_BYTES = 2**18


def route(path: str) -> tuple[str, str]:
    """The policy's name and the last part of the path, or two empty strings."""
    found = _ROUTE.fullmatch(path)
    return (found[1], found[2]) if found else ("", "")


def head_of(
    method: str,
    path: str,
    query: bytes,
    headers: Iterable[tuple[bytes, bytes]],
    client: Any,
    version: str,
) -> Head:
    named = {
        name.decode("latin-1").lower(): value.decode("latin-1").strip() for name, value in headers
    }
    arguments = dict(parse_qsl(query.decode("latin-1"), keep_blank_values=True)) if query else {}
    return Head(method, path, arguments, named, client[0] if client else "", version)

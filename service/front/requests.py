"""What the front needs to know of a request, to answer it or leave it to Flask."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl

from ..api.calls import Call, read_call

_ROUTE = re.compile(r"/v1/policies/([^/]+)/([a-z]+)/?")

# How long a client may stay silent in the middle of a request, or between two.
QUIET_SECONDS = 75.0
# Parsing a larger body would hold up the loop for more than a few milliseconds.
SMALL_BYTES = 2**18


def route(path: str) -> tuple[str, str]:
    """The policy's name and the last part of the path, or two empty strings."""
    found = _ROUTE.fullmatch(path)
    return (found[1], found[2]) if found else ("", "")


def header_map(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {
        name.decode("latin-1").lower(): value.decode("latin-1").strip() for name, value in headers
    }


def call_of(policy: str, query: bytes, headers: dict[str, str]) -> Call:
    return read_call(policy, dict(parse_qsl(query.decode("latin-1"))), headers)

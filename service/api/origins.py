"""Where a request comes from: this machine, a proxy, or a web page that may or may not call."""

import ipaddress
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from .replies import Problem

_FORWARDED = (
    "forwarded",
    "via",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)
_PREFLIGHT = [
    ("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE"),
    (
        "Access-Control-Allow-Headers",
        "Authorization, Content-Type, Idempotency-Key, If-None-Match, Qloop-Sender, X-Request-Id",
    ),
    ("Access-Control-Max-Age", "7200"),
]


def is_loopback(host: str) -> bool:
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def check_local(
    peer: str, version: str, headers: Mapping[str, str], origins: Collection[str]
) -> None:
    """The rule for a service with no keys."""
    # nginx, as it comes, adds no header, but gives itself away by this needless pair.
    plain_proxy = version == "1.0" and headers.get("connection", "").lower() == "close"
    origin = headers.get("origin")
    if not is_loopback(peer):
        cause = "this request is from another machine"
    elif plain_proxy or any(name in headers for name in _FORWARDED):
        cause = "this request came through a proxy"
    elif not _is_local(f"//{headers.get('host', 'localhost')}"):
        cause = "this request names another host"
    elif origin is not None and not (origin in origins or _is_local(origin)):
        cause = "this request is from a web page that --origins does not name"
    else:
        return
    raise Problem(
        403,
        f"with no keys, qloop answers only its own machine, and {cause}; see `qloop keys create`",
    )


def cors_headers(headers: Mapping[str, str], origins: Collection[str]) -> list[tuple[str, str]]:
    """For any reply, errors included."""
    origin = headers.get("origin")
    allowed = origin and (origin in origins or "*" in origins or _is_local(origin))
    if not (origin and allowed and origin.isascii() and origin.isprintable()):
        return []
    return [
        ("Access-Control-Allow-Origin", origin),
        ("Access-Control-Expose-Headers", "Retry-After, X-Request-Id"),
        ("Vary", "Origin"),
        *(_PREFLIGHT if "access-control-request-method" in headers else ()),
    ]

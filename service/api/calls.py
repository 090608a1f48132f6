"""What a request says apart from its body."""

from collections.abc import Mapping, Sequence

import msgspec

from ...models.errors import Invalid, shown, unknown_name
from .access import Grant
from .fields import label
from .replies import NDJSON, Problem

_COMPRESSIONS = ("gzip", "deflate", "br", "zstd")
_STREAM_TYPES = (NDJSON, "application/ndjson", "application/jsonl", "application/x-jsonlines")


class Head(msgspec.Struct, frozen=True):
    """A request before its body, as any door can give it. Header names are in lower case."""

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    peer: str
    http_version: str

    def is_stream(self) -> bool:
        return (
            self.headers.get("content-type", "").partition(";")[0].strip().lower() in _STREAM_TYPES
        )

    def wants_running_totals(self) -> bool:
        return NDJSON in self.headers.get("accept", "").lower()

    def secret(self) -> str:
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        return secret.strip() if scheme.lower() == "bearer" else ""


class Call(msgspec.Struct, frozen=True, gc=False):
    policy: str
    grant: Grant
    sender: str
    # "stored" or "applied"; None leaves it to the operation.
    wait: str | None
    idempotency_key: str | None


def read_call(policy: str, head: Head, grant: Grant, parameters: Sequence[str] = ()) -> Call:
    """`parameters` are those that the route's query takes, beside `wait`."""
    known = ["wait", *parameters]
    # Other protocols have their own, and browsers' libraries add `_` to defeat caches.
    for name in head.query.keys() - {"_", *known} if head.path.startswith("/v1/") else ():
        raise Invalid(unknown_name("query parameter", name, known), name[:100])
    if (encoding := head.headers.get("content-encoding", "").lower()) in _COMPRESSIONS:
        raise Problem(415, f"Content-Encoding: {encoding} is not read; send the body uncompressed")
    wait = head.query.get("wait") or None
    if wait not in (None, "stored", "applied"):
        raise Invalid(f"expected stored or applied, got {shown(wait)}", "wait")
    # A backend may say which of its players a message is from. A player may not.
    named = _header(head, "Qloop-Sender") if grant.expires is None else ""
    sender = "/".join(filter(None, (grant.sender, named)))
    return Call(policy, grant, sender, wait, _header(head, "Idempotency-Key") or None)


def _header(head: Head, name: str) -> str:
    try:
        return label(head.headers.get(name.lower(), "").strip('"'))
    except Invalid as error:
        raise error.within(name) from None

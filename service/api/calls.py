"""What a request says apart from its body."""

from collections.abc import Mapping

import msgspec

from ...models.errors import Invalid, shown
from .fields import label
from .replies import NDJSON

_STREAM_TYPES = (NDJSON, "application/ndjson", "application/jsonl", "application/x-jsonlines")


class Call(msgspec.Struct, frozen=True, gc=False):
    policy: str
    sender: str = ""
    # "stored" or "applied"; None leaves it to the operation.
    wait: str | None = None
    idempotency_key: str | None = None


def read_call(policy: str, query: Mapping[str, str], headers: Mapping[str, str]) -> Call:
    """`headers` has lower-case names, or ignores case."""
    wait = query.get("wait") or None
    if wait not in (None, "stored", "applied"):
        raise Invalid(f"expected stored or applied, got {shown(wait)}", "wait")
    key, sender = _header(headers, "Idempotency-Key"), _header(headers, "Qloop-Sender")
    return Call(policy, sender, wait, key or None)


def _header(headers: Mapping[str, str], name: str) -> str:
    try:
        return label(headers.get(name.lower(), "").strip('"'))
    except Invalid as error:
        raise error.within(name) from None


def is_stream(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").partition(";")[0].strip().lower() in _STREAM_TYPES


def wants_running_totals(headers: Mapping[str, str]) -> bool:
    return NDJSON in headers.get("accept", "").lower()

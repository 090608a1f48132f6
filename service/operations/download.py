"""Handing a client its local copy: the whole of it, or what has changed since the one it has."""

from typing import Any, cast

import orjson

from ...models.errors import Invalid
from ...models.files import local_copy
from ...models.guard.trials import SHARE
from ...models.networks.network import Network
from ...models.tables.table import Table
from ..api.access import ADMIN
from ..api.calls import Call
from ..api.replies import Problem
from ..serving.coroutines import run
from ..serving.downloads import downloads_in
from ..serving.registry import Served
from ..serving.worker import Worker, find
from .status import mode_of

_REFRESH_SECONDS = 1
# A player's download counts as a request for every so many bytes.
_BYTES_PER_REQUEST = 2**14


def download(worker: Worker, call: Call, held: str) -> tuple[bytes | None, str]:
    """The copy, or None if the tag that the client `held` is current; and its tag."""
    served = run(find(worker, call))
    record, trial = served.record, served.record.progress.trial
    if call.grant.role < ADMIN and not record.description.learning.download:
        allow = 'PATCH it with {"learning": {"download": true}}'
        raise Problem(403, f"players may not download {record.name}: to allow that, {allow}")
    worker.rate_limit.spend(call.grant, (1,))
    downloads_in(worker.settings.scratch).note(record.id, call.sender)
    lineage, on_trial = f"{record.progress.lineage:x}", str(trial.version if trial else 0)
    tag = f"{lineage}-{on_trial}-{record.sequence}"
    their_lineage, their_trial, sequence = [*held.split("-"), "", ""][:3]
    follows = their_lineage == lineage and sequence.isdecimal() and len(sequence) < 20
    # Another worker may have been ahead of this one.
    if follows and int(sequence) >= record.sequence:
        return None, tag
    keys = served.changes.since(int(sequence)) if follows else None
    exploring = record.progress.uncertainty, record.epsilon(), record.progress.new_actions
    copy = local_copy.header(record.description, served.messages.builds, *exploring)
    copy |= {"tag": tag, "version": record.version, "refresh_seconds": _REFRESH_SECONDS}
    copy |= {"partial": keys is not None, "trial": None}
    try:
        if keys is None or keys:
            copy["values"] = _values(served, keys)
        if trial:
            copy["trial"] = {"version": trial.version, "share": SHARE}
            if keys is None or their_trial != on_trial:
                copy["trial"]["values"] = _challenger_values(served)
    except Invalid as error:
        raise Problem(409, f"{record.name} cannot be downloaded: {error}") from None
    content = orjson.dumps(copy)
    worker.rate_limit.reserve(call.grant, (len(content) // _BYTES_PER_REQUEST,))
    return content, tag


def _values(served: Served, keys: set[str] | None) -> Any:
    values = served.policy.values
    if isinstance(values, Network):
        return local_copy.network_values(values)
    by_rank = served.record.description.learning.exploration == "uncertainty"
    return local_copy.table_values(values, keys, by_rank)


def _challenger_values(served: Served) -> Any:
    assert served.challenger is not None
    if isinstance(values := served.challenger.values, Network):
        return local_copy.network_values(values)
    stays = mode_of(served.record) == "proven version"
    return local_copy.rows_over(values, cast(Table, served.policy.values), only_changes=stays)

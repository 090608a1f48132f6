"""Giving a policy back as a file."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from ...models.errors import Invalid, unknown_name
from ...models.files import ENCODERS
from ...models.files.packed import pack, unpack
from ...models.policy import Policy, TableDescription, as_saved, table_policy
from ...models.table import Table
from ..serving.waiting import run
from ..serving.worker import Worker
from ..store import versions
from .versions import kept_version


def export(
    worker: Worker, name: str, file_format: str | None, version: int | None
) -> tuple[bytes, str]:
    """The served values, or a saved version; and the format, which by default is qloop's own."""
    served = run(worker.policies.find(name))
    record, progress, policy = served.record, served.record.progress, served.policy
    file_format = (file_format or ("json" if isinstance(policy.values, Table) else "pt")).lower()
    file_format = {"torchscript": "pt"}.get(file_format, file_format)
    if file_format not in ENCODERS:
        raise Invalid(unknown_name("format", file_format, ENCODERS), "format")
    if version is not None:
        with worker.store.reading() as connection:
            kept_version(connection, record, version)
            policy = versions.load(connection, record.id, version)
    elif progress.applied and not (
        progress.replaced and progress.replaced.revision == record.revision
    ):
        policy = as_saved(policy, progress.explored)
    if isinstance(policy.values, Table) and isinstance(policy.description, TableDescription):
        # A copy, since the table may gain rows while it is written out.
        policy = table_policy(policy.description, policy.values.rows.copy())
    elif file_format == "pt" and "torch" not in sys.modules:
        # In a process of its own, so that this worker does not carry torch from then on.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            return apart.submit(_torchscript, pack(policy)).result(), file_format
    try:
        return ENCODERS[file_format](policy), file_format
    except Invalid as error:
        raise error.within("format") from None


def _torchscript(packed: bytes) -> bytes:
    policy: Policy = unpack(packed)
    return ENCODERS["pt"](policy)

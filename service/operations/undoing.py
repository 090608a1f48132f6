"""Choosing the version from which to learn again, so as to undo one sender."""

from contextlib import suppress

from ...models.errors import unknown_name
from ..api.replies import Problem
from ..serving.worker import Worker
from ..store import versions
from ..store.catalogue import Record
from ..store.entries import Rebuild
from ..store.history import LATEST, Undone, pages, senders_at, undone

# The others were never served, or hold what has since been left behind.
_SERVED = ("saved", "periodic", "promoted", "rebuilt")


def start_without(
    worker: Worker, record: Record, names: list[str], ignore_rollbacks: bool
) -> tuple[int, str]:
    """The newest version from before the sender came, or else the oldest that will do.

    The sender, which it gives too, is the first of the `names` that has been heard.
    """
    with worker.store.reading() as connection:
        saved = versions.listed(connection, record.id)
        spans = undone(connection, record.id, record.pruned, record.head)
    sender, came = _arrival(worker, record, names, spans)
    replaced, starts = record.progress.replaced, []
    for about in saved:
        is_origin = about.version in (1, replaced and replaced.version)
        command = Rebuild(about.version, sender, ignore_rollbacks)
        with suppress(LookupError):
            at = record.progress.rebuild_start(command, about.revision).revision
            # One that was saved while an undone sender was heard would bring that sender back.
            clean = not senders_at(spans, at) or (replaced and at == replaced.revision)
            if (is_origin or about.origin in _SERVED) and at >= record.pruned and clean:
                starts.append((at, about.version))
    if not starts:
        raise Problem(409, "the log no longer goes back to any version: roll back instead")
    return max([one for one in starts if one[0] < came], default=min(starts))[1], sender


def _arrival(
    worker: Worker, record: Record, names: list[str], spans: list[Undone]
) -> tuple[str, int]:
    """Goes back through the log, for as long as each stretch of it has the sender."""
    until, found = record.head, None
    while until > record.pruned:
        after, first = max(until - LATEST, record.pruned), dict[str, int]()
        for page in pages(worker.store, record.id, after, until):
            for entry in page.entries:
                for sender in {one.sender for one in entry.messages()} - first.keys():
                    if sender not in senders_at(spans, entry.position):
                        first[sender] = entry.position
        if not (heard := [name for name in names if name in first]):
            if found:
                break
            if any(span.sender in names for span in spans):
                raise Problem(409, f"{names[0]!r} has been undone already", field="without")
            named = sorted(first.keys() - {""})
            cause = unknown_name("sender", names[0], named) if named else "no sender has a name"
            raise Problem(409, f"in the latest transitions, {cause}", field="without")
        names, found, until = heard[:1], (heard[0], first[heard[0]]), after
    if not found:
        raise Problem(409, f"{names[0]!r} has sent nothing that the log still has", field="without")
    return found

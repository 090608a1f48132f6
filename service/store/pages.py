"""Reading a long stretch of a log, in short transactions: an open one holds up checkpoints."""

from collections.abc import Iterator
from typing import NamedTuple

from . import catalogue, log
from .database import Store
from .entries import Entry

# How many revisions back "lately" goes.
LATEST = 100_000


class Page(NamedTuple):
    entries: list[Entry]
    # The revision up to which the log was pruned, if that took what should have come before these.
    pruned: int | None


def pages(store: Store, policy: int, after: int, until: int) -> Iterator[Page]:
    while after < until:
        with store.reading() as connection:
            pruned = catalogue.get(connection, policy).pruned
            entries = log.read(connection, policy, after, until)
        yield Page(entries, pruned if pruned > after else None)
        after = entries[-1].position if entries else until


def senders_lately(store: Store, policy: int, until: int) -> Iterator[str]:
    """The sender of each message in the latest transitions up to that revision."""
    for page in pages(store, policy, until - LATEST, until):
        yield from (message.sender for entry in page.entries for message in entry.messages())

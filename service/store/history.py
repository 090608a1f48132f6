"""Looking back over a log: long stretches of it, and what rebuilds have left out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from . import catalogue, log, versions
from .database import Store
from .entries import Entry, Rebuild, Serve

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


class Undone(NamedTuple):
    """What one sender sent between two places in the log."""

    sender: str
    after: int
    before: int


def undone(connection: Connection, policy: int, after: int, until: int) -> list[Undone]:
    """By the commands between those revisions."""
    # A rebuild that was refused saved no version, and such versions are never pruned.
    done = {one.revision for one in versions.listed(connection, policy) if one.origin == "rebuilt"}
    moves = [
        (at, move)
        for at, move in log.commands(connection, policy, after)
        if at <= until and (isinstance(move, Serve) or (isinstance(move, Rebuild) and at in done))
    ]
    return [
        Undone(move.sender, _kept_until(move, at, moves[index + 1 :], until), at)
        for index, (at, move) in enumerate(moves)
        if isinstance(move, Rebuild)
    ]


def _kept_until(
    rebuild: Rebuild, position: int, later: Sequence[tuple[int, Serve | Rebuild]], until: int
) -> int:
    """Follows the served values back: they may come from a version that still had the sender."""
    for at, move in reversed(later):
        if at <= until and move.saved_at > rebuild.saved_at:
            until = move.saved_at
    return until if until < position else rebuild.saved_at


def senders_at(spans: Iterable[Undone], position: int) -> set[str]:
    """Those whose part of the log entry at this position is left out."""
    return {span.sender for span in spans if span.after < position < span.before}

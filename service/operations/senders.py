"""Who has lately sent a policy what, read from its log, and what became of it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ...models.guard.returns import Episodes
from ..api.replies import Reply
from ..serving.worker import Worker
from ..store import keys
from ..store.entries import Message
from ..store.history import LATEST, pages, senders_at, undone
from ..store.progress import Progress, SetAside
from .policies import record_of

MOST_SENDERS = 100


@dataclass
class _Sent:
    transitions: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    undone: int = 0
    # Of its latest log entry.
    time: float = 0.0
    returns: list[float] = field(default_factory=list)
    episodes: Episodes = field(default_factory=Episodes)

    def add(self, message: Message, time: float, is_undone: bool) -> None:
        rewards = [step.reward for step in message.transitions]
        self.transitions += len(rewards)
        self.undone += len(rewards) * is_undone
        self.time = time
        self.lowest, self.highest = min(self.lowest, *rewards), max(self.highest, *rewards)
        self.returns += self.episodes.add(message.transitions)

    def written(self) -> dict[str, Any]:
        return {
            "transitions": self.transitions,
            "episodes": len(self.returns),
            "mean_return": fmean(self.returns) if self.returns else None,
            "rewards": [self.lowest, self.highest],
            "time": self.time,
            "undone": self.undone == self.transitions,
            "undone_transitions": self.undone,
        }


def _standing(sender: str, progress: Progress) -> dict[str, Any]:
    aside = progress.set_aside.get(sender, SetAside())
    return {
        "set_aside": aside.whole,
        "set_aside_transitions": aside.count,
        "why": aside.why or None,
        "trusted": sender in progress.trusted,
    }


def senders(worker: Worker, name: str, since: int | None) -> Reply:
    """After revision `since`, or else in the latest transitions. Those set aside come first."""
    record = record_of(worker, name)
    since = max(record.head - LATEST if since is None else since, record.pruned)
    with worker.store.reading() as connection:
        spans = undone(connection, record.id, since, record.head)
        # With no keys there are no tokens, and a sender may call itself a player.
        blocked = keys.blocked_players(connection) if worker.auth.keyring.by_digest else ()
    found: dict[str, _Sent] = defaultdict(_Sent)
    for page in pages(worker.store, record.id, since, record.head):
        for entry in page.entries:
            left_out = senders_at(spans, entry.position)
            for message in entry.messages():
                found[message.sender].add(message, entry.time, message.sender in left_out)
    barred = record.progress.barred()
    busiest = sorted(found, key=lambda one: (one not in barred, -found[one].transitions))
    del busiest[MOST_SENDERS:]
    listed = [
        {"sender": one, **found[one].written(), "blocked": one in blocked}
        | _standing(one, record.progress)
        for one in busiest
    ]
    return Reply({"senders": listed, "total": len(found), "since": since})

"""Who has lately sent a policy what, read from its log, and what became of it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean, median, quantiles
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
# Among fewer senders, none can be called unusual.
_CROWD = 5
# How many times the usual spread, or the usual amount, is unusual.
_SPREADS, _AMOUNTS = 5, 10
# What moves a sender up the list, weightiest first.
_MARKS = ("set_aside", "set_aside_transitions", "unusual", "trusted", "blocked")


@dataclass
class _Sent:
    transitions: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    total: float = 0.0
    undone: int = 0
    # Of its latest log entry.
    time: float = 0.0
    returns: list[float] = field(default_factory=list)
    episodes: Episodes = field(default_factory=Episodes)

    def add(self, message: Message, time: float, is_undone: bool) -> None:
        rewards = [step.reward for step in message.transitions]
        self.transitions += len(rewards)
        self.undone += len(rewards) * is_undone
        self.time, self.total = time, self.total + sum(rewards)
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


def _oddities(found: dict[str, _Sent]) -> dict[str, str]:
    """What sets a sender apart from the others, for those that anything does."""
    if len(found) < _CROWD:
        return {}
    all_sent = found.values()
    low = quantiles([one.lowest for one in all_sent], n=4, method="inclusive")[0]
    high = quantiles([one.highest for one in all_sent], n=4, method="inclusive")[-1]
    means = {sender: one.total / one.transitions for sender, one in found.items()}
    mean, amount = median(means.values()), median([one.transitions for one in all_sent])
    spread, odd = median([abs(one - mean) for one in means.values()]), {}
    for sender, sent in found.items():
        # The mean of few rewards is far off by luck alone.
        luck = (high - low) / math.sqrt(sent.transitions)
        if sent.lowest < low - (high - low) / 2 or sent.highest > high + (high - low) / 2:
            odd[sender] = "rewards that few others get"
        elif abs(means[sender] - mean) > max(_SPREADS * spread, luck, 1e-9 * abs(mean)):
            odd[sender] = f"much {'higher' if means[sender] > mean else 'lower'} rewards than most"
        elif sent.transitions > _AMOUNTS * amount:
            odd[sender] = "sends far more than most"
    return odd


def _standing(sender: str, progress: Progress) -> dict[str, Any]:
    aside = progress.set_aside.get(sender, SetAside())
    return {
        "set_aside": aside.whole,
        "set_aside_transitions": aside.count,
        "why": aside.why or None,
        "trusted": sender in progress.trusted,
    }


def senders(worker: Worker, name: str, since: int | None, search: str) -> Reply:
    """After revision `since`, or else in the latest transitions. The unusual come first."""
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
    odd = _oddities(found)
    listed = [
        {"sender": one, **sent.written(), "blocked": one in blocked, "unusual": odd.get(one)}
        | _standing(one, record.progress)
        for one, sent in found.items()
        if search.casefold() in one.casefold()
    ]
    listed.sort(key=lambda one: [not one[mark] for mark in _MARKS] + [-one["transitions"]])
    counts = {"total": len(found), "hidden": max(0, len(listed) - MOST_SENDERS)}
    return Reply({"senders": listed[:MOST_SENDERS], **counts, "since": since})

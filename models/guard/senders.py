"""Telling senders apart, and sampling them so that sending more wins nobody a place."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Generic, TypeVar

from ..transitions import Transition

Member = TypeVar("Member")

# The prefix of the senders that hold a token.
PLAYER = "player"
SAMPLE = 128
# A sender that is silent for so long has left.
SILENT_SECONDS = 300.0


def is_player(sender: str) -> bool:
    return sender.startswith(f"{PLAYER}/")


def by_sender(transitions: Sequence[Transition]) -> dict[str, list[Transition]]:
    groups: dict[str, list[Transition]] = {}
    for sender, run in groupby(transitions, attrgetter("sender")):
        groups.setdefault(sender, []).extend(run)
    return groups


class Sample(dict[str, Member], Generic[Member]):
    """A bottom-k sample of the senders that are playing. Nobody can foresee the process's hash."""

    def __init__(self) -> None:
        self._heard: dict[str, float] = {}

    def admit(self, senders: Iterable[str], now: float) -> list[str]:
        """Returns those of them that have a place, and need a member to be set."""
        heard = self._heard
        heard.update(dict.fromkeys(senders, now))
        playing = [name for name, time in heard.items() if now - time < SILENT_SECONDS]
        if len(playing) > SAMPLE:
            playing = sorted(playing, key=hash)[:SAMPLE]
        self._heard = {name: heard[name] for name in playing}
        for name in self.keys() - self._heard.keys():
            del self[name]
        return [name for name in playing if name not in self]


def upper_third(figures: Iterable[float]) -> float:
    """The figure that a third of the senders reach, and so that fewer cannot raise."""
    ordered = sorted(figures, reverse=True)
    return ordered[(len(ordered) - 1) // 3] if ordered else 0.0

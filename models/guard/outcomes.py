"""What each sender says that an action leads to, so that one can be held against the others."""

from collections.abc import Callable, Container, Hashable

import msgspec

from ..spaces import StateSpace, has_rows, row_key
from ..spaces.growth import Widening
from ..transitions import Transition
from .returns import magnitude

# For one action in one state. At `_MEMORY` tries a sender's counts are halved.
_MOST_SENDERS, _MOST_OUTCOMES, _MEMORY = 12, 16, 64
# One sender has an outcome more often than another: by this share, and so many standard errors.
_MORE_OFTEN, _ERRORS = 0.15, 3
# Of all senders in all situations. The older half is forgotten first.
_MOST_TALLIES = 100_000


class _Tally(msgspec.Struct, gc=False):
    tries: float = 0.0
    counts: dict[int, float] = {}
    latest: int = 0


_Situation = dict[str, _Tally]
# A sender, and those who contradict it.
Dispute = tuple[str, list[str]]


class Outcomes:
    def __init__(self, states: StateSpace, barred: Container[str], latest: Widening | None) -> None:
        """Those who are `barred`, now or later, contradict nobody."""
        # A network's states never come twice, so only its actions tell situations apart.
        self._exact = has_rows(states)
        self._cell: Callable[..., Hashable] = (row_key(states) or str) if self._exact else type
        # Old builds never see a new field change, which must not count against the new ones.
        self._reached = latest.earlier_key if latest and self._exact else self._cell
        self._barred = barred
        self._newer: dict[int, _Situation] = {}
        self._older: dict[int, _Situation] = {}
        self._count = 0
        # After so many tries, a sender can say that an outcome does not happen.
        self.enough = 1

    def report(self, step: Transition, disputes: list[Dispute]) -> tuple[bool, bool | None]:
        """Whether others contradict it and, on a second try, whether that differed from the first.

        The list gains each dispute that begins.
        """
        sender, situation, outcome = step.sender, self._situation(step), self._outcome(step)
        if (own := situation.get(sender)) is None:
            if len(situation) == _MOST_SENDERS:
                del situation[next(iter(situation))]
            else:
                self._count += 1
            own = situation[sender] = _Tally()
        differs, own.latest, counts = own.latest != outcome, outcome, own.counts
        own.tries += 1
        counts[outcome] = counts.pop(outcome, 0) + 1
        if len(counts) > _MOST_OUTCOMES:
            del counts[next(iter(counts))]
        if own.tries >= _MEMORY:
            own.tries, own.counts = own.tries / 2, {one: n / 2 for one, n in counts.items()}
        against = self._against(situation, sender, outcome)
        if against and (differs or own.tries % 16 == 0):
            disputes.append((sender, against))
        # Those who came first had nobody to be held against.
        if own.tries == self.enough and self._exact and sender not in self._barred:
            disputes += [
                (name, [sender])
                for name, other in situation.items()
                if other.latest not in counts and self._against(situation, name, other.latest)
            ]
        return len(against) > 1, differs if own.tries == 2 else None

    def is_confirmed(self, step: Transition) -> bool:
        return len(self._against(self._situation(step), step.sender, self._outcome(step))) < 2

    def _against(self, situation: _Situation, sender: str, outcome: int) -> list[str]:
        """Those who never have that outcome, or far less often; unless most senders do have it."""
        own = situation.get(sender) or _Tally(1)
        count, against, agreeing = own.counts.get(outcome, 1), [], 0
        share = count / own.tries
        for name, other in situation.items():
            theirs = other.counts.get(outcome, 0)
            if name in self._barred:
                continue
            if (gap := share - theirs / other.tries) > _MORE_OFTEN:
                both = (count + theirs) / (own.tries + other.tries)
                if gap**2 > _ERRORS**2 * both * (1 - both) * (1 / own.tries + 1 / other.tries):
                    against.append(name)
                    continue
            if theirs:
                agreeing += 1
            elif self._exact and other.tries >= self.enough:
                against.append(name)
        return against if agreeing <= 2 * len(against) else []

    def _outcome(self, step: Transition) -> int:
        # Tripled, since −1 and −2 have one hash.
        return hash((magnitude(step.reward) * 3, step.terminated or self._reached(step.next_state)))

    def _situation(self, step: Transition) -> _Situation:
        key = hash((self._cell(step.state), step.action))
        if (situation := self._newer.get(key)) is None:
            if self._count > _MOST_TALLIES // 2:
                self._newer, self._older, self._count = {}, self._newer, 0
            situation = self._newer[key] = self._older.pop(key, {})
            self._count += len(situation) + 1
        return situation

"""What each sender last said that an action led to, so that one can be held against the others."""

from collections.abc import Callable, Hashable

import msgspec

from ..spaces import StateSpace, VectorStates, row_key
from ..transitions import Transition
from .returns import magnitude

_FEWEST_OTHERS, _MOST_SENDERS = 3, 12
_UNLIKELY = 0.02
# Of all senders in all situations. The older half is forgotten first.
_MOST_REPORTS = 200_000


class _Reports(msgspec.Struct, gc=False):
    senders: list[str]
    outcomes: list[int]
    # How many times in a row each sender has had its outcome; negative once that is disputed.
    runs: list[int]

    def disputes(self, at: int) -> bool:
        """Whether the others make this run unlikely, or all but a few of them have another."""
        outcomes, own = self.outcomes, self.outcomes[at]
        same, others = outcomes.count(own) - 1, len(outcomes) - 1
        if others < _FEWEST_OTHERS or 2 * same > others:
            return False
        outvoted = 4 * same <= others and len(set(outcomes)) == 2
        return outvoted or (same / others) ** abs(self.runs[at]) < _UNLIKELY


class Outcomes:
    def __init__(self, states: StateSpace) -> None:
        # A network's states never come twice, so only its actions tell situations apart.
        exact = not isinstance(states, VectorStates) or states.bins
        self._cell: Callable[..., Hashable] = (row_key(states) or str) if exact else type
        self._newer: dict[int, _Reports] = {}
        self._older: dict[int, _Reports] = {}
        self._count = 0

    def report(self, step: Transition, newly_disputed: list[str]) -> bool:
        """Whether it is disputed. The list gains each sender with whom a dispute begins."""
        sender, reports = step.sender, self._reports(step)
        senders, runs, outcome = reports.senders, reports.runs, self._outcome(step)
        if joins := sender not in senders:
            if len(senders) == _MOST_SENDERS:
                del senders[0], reports.outcomes[0], runs[0]
            else:
                self._count += 1
            senders.append(sender)
            reports.outcomes.append(outcome)
            runs.append(0)
        at = senders.index(sender)
        if reports.outcomes[at] != outcome:
            reports.outcomes[at], runs[at] = outcome, 0
        runs[at] += 1 if runs[at] >= 0 else -1
        # Those who came first had nobody to be held against.
        early = joins and len(senders) == _FEWEST_OTHERS + 2
        for one in range(len(senders)) if early else (at,):
            disputed = reports.disputes(one)
            if disputed and runs[one] > 0:
                newly_disputed.append(senders[one])
            runs[one] = -abs(runs[one]) if disputed else abs(runs[one])
        return runs[at] < 0

    def is_confirmed(self, step: Transition) -> bool:
        """Whether several senders have come to have its outcome."""
        return self._reports(step).outcomes.count(self._outcome(step)) >= _FEWEST_OTHERS

    def _outcome(self, step: Transition) -> int:
        return hash((magnitude(step.reward), step.terminated or self._cell(step.next_state)))

    def _reports(self, step: Transition) -> _Reports:
        situation = hash((self._cell(step.state), step.action))
        if (reports := self._newer.get(situation)) is None:
            if self._count > _MOST_REPORTS // 2:
                self._newer, self._older, self._count = {}, self._newer, 0
            reports = self._older.pop(situation, None) or _Reports([], [], [])
            self._newer[situation] = reports
            self._count += len(reports.senders)
        return reports

"""How large a reward, a state or a move may be: a few times what several senders have reported."""

from collections.abc import Collection, Sequence

import numpy as np

from ..networks.layers import Array
from ..spaces import StateSpace, VectorStates, has_rows
from ..spaces.growth import Widening
from ..transitions import Transition
from .senders import SAMPLE

_MARGIN = 4
# What each column of `sizes` measures.
KINDS = (
    "a mid-game gain",
    "a mid-game loss",
    "a final gain",
    "a final loss",
    "a state",
    "a move",
    "a new field",
)
REWARD_KINDS = 4


class Extremes:
    def __init__(
        self, states: StateSpace, rewards: Collection[float], latest: Widening | None
    ) -> None:
        """The `rewards` are known to be true."""
        # A table's state reaches only its own row, however large it is.
        self._vectors = (
            states if isinstance(states, VectorStates) and not has_rows(states) else None
        )
        self._latest = latest
        # For each kind, the largest from each of a sample of the senders that have had one.
        self._largest: list[dict[str, float]] = [
            {} for _ in KINDS[: None if self._vectors else REWARD_KINDS]
        ]
        self._least = np.zeros(len(self._largest))
        self._least[:REWARD_KINDS] = 2 * [max([0, *rewards]), -min([0, *rewards])]

    def sizes(self, transitions: Sequence[Transition]) -> Array:
        """A row for each transition."""
        count = len(transitions)
        rewards = np.fromiter([step.reward for step in transitions], float, count)
        ends = np.frombuffer(bytes([step.terminated for step in transitions]), bool)
        sizes = np.zeros((count, len(self._largest)))
        sizes[np.arange(count), 2 * ends + (rewards < 0)] = abs(rewards)
        if self._vectors:
            before = self._vectors.stack([step.state for step in transitions]).astype(float)
            after = self._vectors.stack([step.next_state or step.state for step in transitions])
            if latest := self._latest:
                moved = np.maximum(abs(before - latest.defaults), abs(after - latest.defaults))
                sizes[:, 6] = moved[:, latest.added].max(axis=1)
                before, after = before[:, latest.places], after[:, latest.places]
            sizes[:, 4] = np.maximum(abs(before), abs(after)).max(axis=1)
            sizes[:, 5] = abs(after - before).max(axis=1)
        return sizes

    def report(self, senders: Sequence[str], largest: Array) -> None:
        """`largest` has a row for each of the senders."""
        for known, column in zip(self._largest, largest.T.tolist(), strict=True):
            for sender, size in zip(senders, column, strict=True):
                if size > known.get(sender, 0):
                    known[sender] = size
            for sender in sorted(known, key=hash)[SAMPLE:] if len(known) > SAMPLE else ():
                del known[sender]

    def limits(self, witnesses: int) -> Array:
        """By what so many senders have reached, and a third of those that had any."""
        limits = self._least.copy()
        for kind, known in enumerate(self._largest):
            if len(known) >= witnesses:
                place = max(witnesses - 1, (len(known) - 1) // 3)
                limits[kind] = max(limits[kind], sorted(known.values(), reverse=True)[place])
        # A kind of reward that the game has may be as large as any other is.
        rewards = limits[:REWARD_KINDS]
        rewards[rewards > 0] = rewards[rewards > 0].clip(rewards.max() / _MARGIN)
        return _MARGIN * limits

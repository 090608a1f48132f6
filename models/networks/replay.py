"""The recent transitions that a network learns from, each linked to the one that followed it."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..spaces import VectorStates
from ..transitions import Transition
from .frames import FrameColumn, FramePool, shares_frames
from .layers import Array, Arrays

# Large states get a shorter replay than was asked for, so that it stays within this.
MEMORY_BYTES = 2**30
_STATES = ("state", "next_state")
_COLUMNS = ("action", "reward", "terminated", "next_illegal", "successor")
# Frames that are no longer needed are looked for whenever this share of the capacity has come.
_SWEEP = 1 / 16


class Replay:
    """A ring of columns. Row `i` was followed in its episode by row `successor[i]`, or -1."""

    def __init__(self, capacity: int, states: VectorStates, actions: int) -> None:
        self._space, self._pool = states, FramePool(states) if shares_frames(states) else None
        if self._pool is None:
            most = MEMORY_BYTES // (2 * states.bytes_each + actions)
        else:
            # A step brings one new frame, and each of its two states has 8 bytes for every frame.
            most = MEMORY_BYTES // (self._pool.bytes_each + 16 * states.frames + actions)
        self._most_frames = self._sweep_at = most
        self.capacity = capacity = min(capacity, most)
        self.added = 0
        self.state: Array | FrameColumn
        self.next_state: Array | FrameColumn
        if self._pool is None:
            self._states = np.zeros((2, capacity, states.size), states.dtype)
            self.state, self.next_state = self._states
        else:
            self._states = np.empty((2, capacity, states.frames), object)
            self.state, self.next_state = (FrameColumn(one, states) for one in self._states)
            self._sweep_at = capacity
        self.action = np.zeros(capacity, np.int64)
        self.reward = np.zeros(capacity, np.float32)
        self.terminated = np.zeros(capacity, bool)
        self.next_illegal = np.zeros((capacity, actions), bool)
        self.successor = np.zeros(capacity, np.int64)
        self._sender = np.zeros(capacity, np.int64)  # its hash
        # Episodes that may go on: where each stands, and which addition left it there.
        self._open: dict[tuple[str, str | None, int], int] = {}

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, transitions: Sequence[Transition]) -> None:
        self.added += max(0, len(transitions) - self.capacity)
        transitions = transitions[-self.capacity :]
        rows = np.arange(self.added, self.added + len(transitions)) % self.capacity
        stored = self._space.stack if self._pool is None else self._pool.references
        self._states[0][rows] = stored([step.state for step in transitions])
        self._states[1][rows] = stored(
            [step.state if step.terminated else step.next_state for step in transitions]
        )
        self.action[rows] = [step.action for step in transitions]
        self.reward[rows] = [step.reward for step in transitions]
        self.terminated[rows] = [step.terminated for step in transitions]
        self._sender[rows] = [hash(step.sender) for step in transitions]
        self.next_illegal[rows] = False
        self.successor[rows] = -1
        self._link(transitions)
        self.added += len(transitions)
        if self._pool is not None and len(self._pool) > self._sweep_at:
            self._sweep(self._pool)

    def _sweep(self, pool: FramePool) -> None:
        """States that share too few frames to fit in memory push the oldest rows out early."""
        slack = int(self.capacity * _SWEEP)
        pool.keep_only(self._states[:, : len(self)])
        while len(pool) > self._most_frames - slack and len(self) > 1:
            self._keep(self._by_age()[1 + int(len(self) * _SWEEP) :])
            pool.keep_only(self._states[:, : len(self)])
        self._sweep_at = len(pool) + slack

    def _link(self, transitions: Sequence[Transition]) -> None:
        """A transition follows the one of its episode that ended in the state where it starts."""
        oldest = self.added + len(transitions) - self.capacity
        for number, step in enumerate(transitions, self.added):
            row = number % self.capacity
            before = self._open.pop((step.sender, step.episode, hash(step.state)), -1)
            if before >= max(oldest, 0):
                self.successor[before % self.capacity] = row
            if not (step.terminated or step.truncated):
                self._open[step.sender, step.episode, hash(step.next_state)] = number
            if step.next_mask is not None and not step.terminated:
                self.next_illegal[row] = np.logical_not(step.next_mask)
        if len(self._open) > 2 * self.capacity:
            self._open = {end: number for end, number in self._open.items() if number >= oldest}

    def remove(self, senders: Iterable[str]) -> None:
        rows = self._by_age()
        self._keep(rows[~np.isin(self._sender[rows], [hash(sender) for sender in senders])])

    def _by_age(self) -> Array:
        return np.arange(self.added - len(self), self.added) % self.capacity

    def _keep(self, kept: Array) -> None:
        """These rows close up, in this order."""
        moved = np.full(self.capacity + 1, -1)
        moved[kept] = np.arange(len(kept))
        self.successor[kept] = moved[self.successor[kept]]
        for column in (*self._states, *(getattr(self, name) for name in _COLUMNS), self._sender):
            column[: len(kept)] = column[kept]
        if self._pool is not None:
            self._states[:, len(kept) :] = None
        self.added, self._open = len(kept), {}

    def sample(self, count: int, random: np.random.Generator) -> Array:
        return random.integers(len(self), size=count)

    def snapshot(self) -> Arrays:
        states = dict(zip(_STATES, self._states[:, : len(self)], strict=True))
        if self._pool is not None:
            states = self._pool.snapshot(states)
        columns = {name: getattr(self, name)[: len(self)] for name in _COLUMNS}
        return {**states, **columns, "added": np.array([self.added])}

    def restore(self, snapshot: Arrays) -> None:
        """Into a replay of at least the same capacity."""
        self.added, count = int(snapshot["added"][0]), len(snapshot["action"])
        states = snapshot if self._pool is None else self._pool.restored(snapshot, _STATES)
        for column, name in zip(self._states, _STATES, strict=True):
            column[:count] = states[name]
        for name in _COLUMNS:
            getattr(self, name)[:count] = snapshot[name]
        if count < len(self):  # a shorter ring, which had come round
            self._keep(np.arange(self.added - count, self.added) % count)

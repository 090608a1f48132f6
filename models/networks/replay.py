"""The recent transitions that a network learns from, each linked to the one that followed it."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..spaces import VectorStates
from ..transitions import Transition
from .layers import Array, Arrays

# Large states get a shorter replay than was asked for, so that it stays within this.
MEMORY_BYTES = 2**30
_COLUMNS = ("state", "next_state", "action", "reward", "terminated", "next_illegal", "successor")


class Replay:
    """A ring of columns. Row `i` was followed in its episode by row `successor[i]`, or -1."""

    def __init__(self, capacity: int, states: VectorStates, actions: int) -> None:
        row_bytes = 2 * states.size * np.dtype(states.dtype).itemsize + actions
        self.capacity = capacity = min(capacity, MEMORY_BYTES // row_bytes)
        self.added = 0
        self._space = states
        self.state = np.zeros((capacity, states.size), states.dtype)
        self.next_state = np.zeros((capacity, states.size), states.dtype)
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
        self.state[rows] = self._space.stack([step.state for step in transitions])
        self.next_state[rows] = self._space.stack(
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
        """The other rows close up, from the oldest on."""
        rows = np.arange(self.added - len(self), self.added) % self.capacity
        kept = rows[~np.isin(self._sender[rows], [hash(sender) for sender in senders])]
        moved = np.full(self.capacity + 1, -1)
        moved[kept] = np.arange(len(kept))
        self.successor[kept] = moved[self.successor[kept]]
        for name in (*_COLUMNS, "_sender"):
            getattr(self, name)[: len(kept)] = getattr(self, name)[kept]
        self.added, self._open = len(kept), {}

    def sample(self, count: int, random: np.random.Generator) -> Array:
        return random.integers(len(self), size=count)

    def snapshot(self) -> Arrays:
        columns = {name: getattr(self, name)[: len(self)] for name in _COLUMNS}
        return {**columns, "added": np.array([self.added])}

    def restore(self, snapshot: Arrays) -> None:
        """Into a replay of the same capacity."""
        self.added = int(snapshot["added"][0])
        for name in _COLUMNS:
            getattr(self, name)[: len(self)] = snapshot[name]

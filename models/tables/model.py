"""A game as its transitions have shown it: what each action led to in each state, and how often.

It depends only on the transitions and their order, never on Q-values or on how they were batched.
"""

import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from math import lgamma
from typing import Any

import msgspec
import numpy as np

from ..networks.layers import Array, Arrays
from ..transitions import Transition

# The first two nodes are no states: where games end, and where the outcome of a prior leads.
END, PRIOR = 0, 1
# At this many tries of an action, its counts are halved, so that a slow drift is followed.
MEMORY = 4096
_COLUMNS = {
    # For each node, the node of its state: its own, unless it is that state under another mask.
    "state": "i",
    # For each node and action, which make a pair.
    "legal": "b",
    "tries": "f",
    "latest": "i",  # the outcome of its last try
    "run": "i",  # how many tries in a row have had that outcome
    "newest": "i",  # its newest outcome, from which `sibling` leads through the others
    # For each outcome.
    "pair": "i",
    "to": "i",
    "count": "f",
    "reward": "d",  # the mean
    "sibling": "i",
}


class Model:
    def __init__(
        self, actions: int, prior_of: Callable[[str, int], tuple[float, float] | None]
    ) -> None:
        """`prior_of` gives an untried action's value so far, and how many tries it is worth."""
        self.actions, self._prior_of = actions, prior_of
        self._columns: dict[str, array[Any]] = {
            name: array(code) for name, code in _COLUMNS.items()
        }
        self.keys: list[str] = []
        self._nodes: dict[str | tuple[int, bytes], int] = {}
        # For each node, the mask that it is reached with; None until it has been.
        self._masks: list[bytes | None] = []
        # Whether some state has been reached under two masks.
        self.has_other_masks = False
        self._every_action = bytes([1] * actions)
        # Only for pairs with several outcomes.
        self._outcomes: dict[tuple[int, int, int], int] = {}
        for _ in (END, PRIOR):
            self._add_node("")
        self._add_outcome(0, END, 0.0, 0)  # so that 0 can mean "none"

    @property
    def size(self) -> int:
        """In bytes, roughly, with what is solved from it."""
        return 32 * len(self._columns["tries"]) + 24 * len(self._columns["pair"])

    def view(self, name: str) -> Array:
        """Let go of it before the next `add`, which cannot lengthen a column that is in view."""
        return np.frombuffer(self._columns[name], _COLUMNS[name])

    def add(
        self, transitions: Sequence[Transition], keys: Iterable[str], next_keys: Iterable[str]
    ) -> list[int]:
        """Counts them, and gives each one's outcome."""
        columns, nodes, masks, actions = self._columns, self._nodes, self._masks, self.actions
        tries, latest, run = columns["tries"], columns["latest"], columns["run"]
        leads_to, count, reward = columns["to"], columns["count"], columns["reward"]
        outcomes = []
        for step, key, next_key in zip(transitions, keys, next_keys, strict=True):
            pair = (nodes.get(key) or self._add_state(key)) * actions + step.action
            to = END
            if not step.terminated:
                to = nodes.get(next_key) or self._add_state(next_key)
                mask = self._every_action if step.next_mask is None else bytes(step.next_mask)
                if masks[to] != mask:
                    to = self._under_mask(to, mask)
            outcome = latest[pair]
            if not outcome or leads_to[outcome] != to or reward[outcome] != step.reward:
                outcome = self._outcome(pair, to, step.reward)
                reward[outcome] += (step.reward - reward[outcome]) / (count[outcome] + 1)
            count[outcome] += 1
            tries[pair] = total = tries[pair] + 1
            if outcome != latest[pair]:
                latest[pair], run[pair] = outcome, 1
            elif count[outcome] < total:
                run[pair] += 1
                self._check_run(pair, outcome)
            if total >= MEMORY:
                self._scale(pair, 0.5)
            outcomes.append(outcome)
        return outcomes

    def remove(
        self, transitions: Sequence[Transition], keys: Iterable[str], next_keys: Iterable[str]
    ) -> Array:
        """Takes back what `add` counted, as far as it is still there. Gives the pairs."""
        nodes, outcomes = self._nodes, []
        for step, key, next_key in zip(transitions, keys, next_keys, strict=True):
            pair, to = nodes.get(key, END) * self.actions + step.action, END
            if not step.terminated:
                mask = self._every_action if step.next_mask is None else bytes(step.next_mask)
                to = nodes.get((nodes.get(next_key, END), mask)) or nodes.get(next_key, -1)
            outcomes.append(self._known_outcome(pair, to, step.reward))
        count, owner = self.view("count"), self.view("pair")
        count[:] = np.maximum(count - np.bincount(outcomes, minlength=len(count)), 0)
        pairs = np.unique(owner[[outcome for outcome in outcomes if outcome]])
        self.view("tries")[pairs] = np.bincount(owner, count * (self.view("to") != PRIOR))[pairs]
        self.view("run")[pairs] = 0
        return pairs

    def _check_run(self, pair: int, outcome: int) -> None:
        """A run of one outcome that the earlier counts cannot explain means that the game changed.

        The more tries, the less likely it must be, so that all of them together give a false alarm
        for about one pair in a hundred.
        """
        columns = self._columns
        run, tries = columns["run"][pair], columns["tries"][pair]
        before = max(tries - run, 0)
        same = max(columns["count"][outcome] - run, 0) + 0.5
        if not before or (same / (before + 1)) ** run > (limit := 0.01 / before**2):
            return
        # That was a cheap lower bound. In truth each try of the run makes the next more likely.
        chance = lgamma(same + run) - lgamma(same) - lgamma(tries + 1) + lgamma(before + 1)
        if chance < math.log(limit):
            self._scale(pair, 0)
            columns["count"][outcome] = columns["tries"][pair] = run

    def _scale(self, pair: int, factor: float) -> None:
        columns = self._columns
        columns["tries"][pair] *= factor
        columns["run"][pair] = int(columns["run"][pair] * factor)
        outcome = columns["newest"][pair]
        while outcome:
            columns["count"][outcome] *= factor
            outcome = columns["sibling"][outcome]

    def _outcome(self, pair: int, to: int, reward: float) -> int:
        if not self._columns["latest"][pair]:
            node, action = divmod(pair, self.actions)
            if prior := self._prior_of(self.keys[node], action):
                self._add_outcome(pair, PRIOR, *prior)
            return self._add_outcome(pair, to, reward, 0)
        return self._known_outcome(pair, to, reward) or self._add_outcome(pair, to, reward, 0)

    def _known_outcome(self, pair: int, to: int, reward: float) -> int:
        """Rewards within about a tenth of each other are one outcome."""
        columns = self._columns
        last = columns["latest"][pair]
        self._outcomes[pair, columns["to"][last], _band(columns["reward"][last])] = last
        return self._outcomes.get((pair, to, _band(reward)), 0)

    def _add_outcome(self, pair: int, to: int, reward: float, count: float) -> int:
        columns = self._columns
        outcome = len(columns["pair"])
        columns["pair"].append(pair)
        columns["to"].append(to)
        columns["count"].append(count)
        columns["reward"].append(reward)
        columns["sibling"].append(columns["newest"][pair])
        columns["newest"][pair] = outcome
        return outcome

    def _add_state(self, key: str) -> int:
        node = self._nodes[key] = self._add_node(key)
        return node

    def _add_node(self, key: str, state: int | None = None) -> int:
        columns, node, zeros = self._columns, len(self.keys), bytes(4 * self.actions)
        self.keys.append(key)
        self._masks.append(None)
        columns["state"].append(node if state is None else state)
        columns["legal"].frombytes(self._every_action)
        for name in ("tries", "latest", "run", "newest"):
            columns[name].frombytes(zeros)
        return node

    def _under_mask(self, state: int, mask: bytes) -> int:
        """A state's own node takes the first mask that it is reached with."""
        node = state
        if self._masks[state] is not None:
            if known := self._nodes.get((state, mask)):
                return known
            node = self._nodes[state, mask] = self._add_node(self.keys[state], state)
            self.has_other_masks = True
        self._masks[node] = mask
        if mask != self._every_action:
            start = node * self.actions
            self._columns["legal"][start : start + self.actions] = array("b", mask)
        return node

    def snapshot(self) -> Arrays:
        keys = np.frombuffer(msgspec.msgpack.encode([self.keys, self._masks]), np.uint8)
        return {"keys": keys, **{name: self.view(name).copy() for name in _COLUMNS}}

    def restore(self, snapshot: Arrays) -> None:
        self.keys, self._masks = msgspec.msgpack.decode(snapshot["keys"].tobytes())
        self._columns = {n: array(code, snapshot[n].tobytes()) for n, code in _COLUMNS.items()}
        self._nodes = {
            self.keys[node] if state == node else (state, self._masks[node] or b""): node
            for node, state in enumerate(self._columns["state"])
            if node > PRIOR
        }
        self.has_other_masks = tuple in map(type, self._nodes)
        pairs, to, reward = (self._columns[name] for name in ("pair", "to", "reward"))
        several = np.bincount(snapshot["pair"][1:], minlength=1)[snapshot["pair"]] > 1
        self._outcomes = {
            (pairs[one], to[one], _band(reward[one])): one
            for one in np.flatnonzero(several).tolist()
        }


def _band(reward: float) -> int:
    mantissa, exponent = math.frexp(reward)
    return 32 * exponent + int(12 * mantissa)

"""A table that plans: it counts what was seen, and solves that model by prioritised sweeping.

It solves for two sets of values at once. The plain ones are served. The optimistic ones also earn a
bonus for little-tried actions, and so lead a player to where the model is unsure.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ..exploration import Uncertainty
from ..hyperparameters import LIVE_ALPHA, TableLearning
from ..networks.layers import Array, Arrays
from ..policy import Policy
from ..transitions import Transition
from .learner import TableLearner
from .model import PRIOR, Model

# As shares of a typical reward: the bonus for a single try, and the least change that is passed on.
_BONUS, _TOLERANCE = 0.1, 1e-3
# How many standard errors an action gets the benefit of, and how many refute a prior.
_BENEFIT, _REFUTATION = 1.5, 4
# For each new batch of transitions. With γ = 1, the values of a loop never settle.
_SWEEPS = 2000
# The store could not hold a larger model. It then begins anew, with its values as priors.
_MODEL_BYTES = 2**28
# Writing and publishing a row takes longer than sweeping it. While there is more to do, the rows
# wait until so many seconds have gone on sweeps for each.
_SWEEPING_PER_ROW = 2e-5
_SAVED = ("_optimistic", "_weight", "_scatter")


class Planner(TableLearner):
    resumes_from_log = True

    def __init__(
        self,
        policy: Policy,
        prior_tries: Callable[[str, int], float] = lambda *_: 1 / LIVE_ALPHA - 1,
        tolerance: float = _TOLERANCE,
        sweeps: int = _SWEEPS,
    ) -> None:
        """A value that the table starts with counts as `prior_tries` tries, until it is refuted."""
        self._prior_tries, self._tolerance, self._sweeps = prior_tries, tolerance, sweeps
        self._actions = policy.description.actions.count
        # The actions that it gained last began with made-up values, which must not count as tries.
        earlier = [count for count, _ in policy.description.grown_from if count < self._actions]
        self._first_gained = max(earlier, default=self._actions)
        # How many rewards were not zero, and the sum of their sizes.
        self._rewards = np.zeros(2)
        self._share, self._seen = float(not policy.rows), 0
        self._begin()
        super().__init__(policy)

    def _begin(self) -> None:
        self._model = Model(self._actions, self._prior)
        # For each pair: its two values, its tries with any prior's, and its squared errors' sum.
        self._q, self._optimistic = np.zeros((2, 0, self._actions))
        self._weight, self._scatter = np.zeros((2, 0, self._actions), np.float32)
        # For each node: its two values, as last passed on to the pairs that lead to it.
        self._v, self._optimistic_v = np.zeros((2, 0))
        self._nodes = self.sweeps_left = 0
        # The pairs whose values are out of date, and the states whose rows are.
        self._due: Array = np.zeros(0, np.int32)
        self._unwritten: list[Array] = []
        # Seconds since all rows were last written.
        self._sweeping = 0.0
        self._restored: Arrays = {}

    def configure(self, learning: TableLearning) -> None:
        if len(self._model.keys) > PRIOR + 1 and learning.gamma != self.learning.gamma:
            self._grow()
            self._due, self.sweeps_left = self._model.view("tries").nonzero()[0], self._sweeps
        super().configure(learning)

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        deadline = time.monotonic() + seconds
        if not transitions:
            return 0.0
        if self._model.size > _MODEL_BYTES:
            self._write_all()
            self._begin()
        pairs, to, rewards = self._count(transitions)
        self._grow()
        # A node that was just reached may have just been given its mask.
        self._due = _distinct(self._due, self._revalue(_distinct(to)))
        errors = rewards + self.learning.gamma * self._v[to] - self._q.ravel()[pairs]
        self.loss = float(abs(errors).mean())
        self.work(deadline - time.monotonic())
        if self._unwritten:
            self._write(_distinct(pairs // self._actions))
        self._follow_share(pairs[-256:] // self._actions)
        return self.loss

    @property
    def has_work(self) -> bool:
        return bool(self.sweeps_left and len(self._due))

    def work(self, seconds: float) -> None:
        """One sweep at least, so that each transition shows in its own value."""
        began = time.monotonic()
        self._grow()
        while self.has_work:
            self.sweeps_left -= 1
            self._unwritten.append(states := self._back_up(self._due))
            self._due = self._revalue(self._nodes_of(states))
            if time.monotonic() > began + seconds:
                break
        self._sweeping += time.monotonic() - began
        self._unwritten = [_distinct(*self._unwritten)] if self._unwritten else []
        if not self.has_work or self._sweeping > _SWEEPING_PER_ROW * sum(map(len, self._unwritten)):
            self._write_all()

    def forget(self, transitions: Sequence[Transition]) -> None:
        if not transitions or len(self._model.keys) <= PRIOR + 1:
            return
        self._grow()
        model, touched = self._model, self._model.remove(transitions, *self._keys(transitions))
        pairs, to, count, reward = map(model.view, ("pair", "to", "count", "reward"))
        q, optimistic, tries = self._q.ravel(), self._optimistic.ravel(), model.view("tries")
        seen = count * (to != PRIOR)
        self._rewards = np.array([seen @ (reward != 0), seen @ abs(reward)], float)
        # An action that nobody else has tried is as it was at the start.
        untried = touched[tries[touched] == 0]
        q[untried], self._weight.ravel()[untried] = self.table.initial[0], 0
        self._scatter.ravel()[untried] = 0
        optimistic[untried] = q[untried] + _BONUS * self._typical
        for one in np.flatnonzero((to == PRIOR) & np.isin(pairs, untried)).tolist():
            state, action = divmod(int(pairs[one]), self._actions)
            count[one] = self._prior_tries(model.keys[state], action)
            q[pairs[one]] = optimistic[pairs[one]] = reward[one]
        # A false reward that went round a loop would fade only by γ with each sweep.
        tried = tries.nonzero()[0]
        most = max(abs(reward[count > 0]).max(initial=0), self._typical)
        most = most / max(1 - self.learning.gamma, 1e-4) + abs(q[: len(tries)][tries == 0]).max()
        for values in (q, optimistic):
            values[tried] = np.where(abs(values[tried]) > 2 * most, 0, values[tried])
        self._revalue(np.arange(self._nodes))
        self._due, self.sweeps_left = tried, self._sweeps
        self._unwritten.append(untried // self._actions)
        self.work(0)
        self._write_all()

    def keepable(self) -> Policy:
        self._write_all()
        return super().keepable()

    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self._share)

    def snapshot(self, with_replay: bool = False) -> Arrays:
        self._grow()
        self._write_all()
        own = {name: getattr(self, name)[: self._nodes].astype(np.float32) for name in _SAVED}
        figures = np.array([*self._rewards, self._share, self._seen, self.sweeps_left])
        return self._model.snapshot() | own | {"due": self._due, "figures": figures}

    def restore(self, snapshot: Arrays, replay: Sequence[Transition] = ()) -> None:
        """The rows must be as they were at the snapshot. They may be brought up to date after."""
        if "figures" in snapshot:
            self._model.restore(snapshot)
            self._rewards, self._due = snapshot["figures"][:2].copy(), snapshot["due"]
            share, seen, sweeps = snapshot["figures"][2:].tolist()
            self._share, self._seen, self.sweeps_left = share, int(seen), int(sweeps)
            self._restored = {name: snapshot[name] for name in _SAVED}
        if replay:
            self._count(replay)

    def _count(self, transitions: Sequence[Transition]) -> tuple[Array, Array, Array]:
        """Gives each one's pair, the node that it led to, and its reward."""
        outcomes = np.array(self._model.add(transitions, *self._keys(transitions)))
        rewards = np.array([step.reward for step in transitions])
        self._rewards += np.count_nonzero(rewards), abs(rewards).sum()
        pairs = self._model.view("pair")[outcomes]
        self._due, self.sweeps_left = _distinct(self._due, pairs), self._sweeps
        return pairs, self._model.view("to")[outcomes], rewards

    def _keys(self, transitions: Sequence[Transition]) -> tuple[Sequence[str], Sequence[str]]:
        later = [step.state if step.terminated else step.next_state for step in transitions]
        return self.table.keys([step.state for step in transitions]), self.table.keys(later)

    def _prior(self, key: str, action: int) -> tuple[float, float] | None:
        value = (row := self.table.rows.get(key, self.table.initial))[action]
        untried = value == self.table.initial[0] or value == self.table.filler
        gained = self._first_gained
        untried = untried or (action >= gained and value <= max(row[:gained]))
        return None if untried else (value, self._prior_tries(key, action))

    @property
    def _typical(self) -> float:
        return float(self._rewards[1] / self._rewards[0]) if self._rewards[0] else 1.0

    def _back_up(self, pairs: Array) -> Array:
        """Q(s, a) = the mean of r + γ V(s′) over its outcomes. Returns the pairs' states."""
        model, gamma = self._model, self.learning.gamma
        place = np.zeros(self._q.size, np.int32)
        place[pairs] = np.arange(1, len(pairs) + 1)
        owner = place[model.view("pair")]
        outcomes = owner.nonzero()[0]
        owner, to = owner[outcomes] - 1, model.view("to")[outcomes]
        count, reward = model.view("count")[outcomes], model.view("reward")[outcomes]
        target, tries = reward + gamma * self._v[to], model.view("tries")[pairs]
        seen = count * (to != PRIOR)
        q = np.bincount(owner, seen * target) / np.bincount(owner, seen)
        self._scatter.ravel()[pairs] = np.minimum(
            np.bincount(owner, seen * (target - q[owner]) ** 2), 1e38
        )
        if len(priors := (count - seen).nonzero()[0]):
            held = owner[priors]
            refuted = priors[self._refutes(pairs[held], abs(q[held] - reward[priors]))]
            model.view("count")[outcomes[refuted]] = count[refuted] = 0
            tries = np.bincount(owner, count)
            q = np.bincount(owner, count * target) / tries
        if (abs(q) > self.bound).any():
            self.bound_hits += 1
            q = q.clip(-self.bound, self.bound)
        # Undiscounted, the bonuses of a loop would have no end.
        optimistic = reward + min(gamma, 0.999) * self._optimistic_v[to]
        if len(priors):  # which lead nowhere, and would hide the bonuses that lie ahead
            ahead = np.bincount(owner, seen * (optimistic - target)) / np.bincount(owner, seen)
            optimistic[priors] += ahead[owner[priors]]
        optimistic = (np.bincount(owner, count * optimistic) + _BONUS * self._typical) / tries
        self._q.ravel()[pairs], self._optimistic.ravel()[pairs] = q, optimistic
        self._weight.ravel()[pairs] = tries
        return _distinct(pairs // self._actions)

    def _refutes(self, pairs: Array, gaps: Array) -> Array:
        """Whether the pairs' own tries are too far from their priors for luck.

        Where most actions always have the same outcome, one try can tell. In a game of chance,
        where a few unlucky ones look just as sure, it takes twenty.
        """
        far = gaps > 0.01 * self._typical
        if not far.any():
            return far
        model, scatter = self._model, self._scatter.ravel()
        every = model.view("tries")
        repeated = (every > 1).nonzero()[0]
        varied = model.view("count")[model.view("latest")[repeated]] < every[repeated]
        chance = (varied.sum() + 1) / (len(repeated) + 2)
        # The noise of the whole game counts as two more tries of each pair.
        noise = scatter[repeated].sum(dtype=float) / max((every[repeated] - 1).sum(), 1)
        tries = every[pairs]
        error = np.sqrt((scatter[pairs] + 2 * noise) / (tries + 1) / tries)
        refuted: Array = far & (tries >= 1 + int(20 * chance)) & (gaps > _REFUTATION * error)
        return refuted

    def _nodes_of(self, states: Array) -> Array:
        if not self._model.has_other_masks:
            return states
        wanted = np.zeros(self._nodes, bool)
        wanted[states] = True
        return wanted[self._model.view("state")].nonzero()[0]

    def _values_of(self, nodes: Array) -> tuple[Array, Array]:
        """V(s) = the best legal Q(s, a), plain and optimistic."""
        states, legal = self._model.view("state")[nodes], self._legal(nodes)
        v = np.where(legal, q := self._q[states], -np.inf).max(axis=1)
        optimistic = np.where(legal, self._optimistic[states], -np.inf).max(axis=1)
        # Players are led to where an action would be served that nobody has tried.
        untested = (legal & (q == v[:, None]) & (self._weight[states] == 0)).any(axis=1)
        optimistic = np.maximum(optimistic, v + untested * _BONUS * self._typical)
        if self.table.filler is not None:
            unknown = v == self.table.filler
            v[unknown] = optimistic[unknown] = self.table.initial[0]
        return v, optimistic

    def _legal(self, nodes: Array) -> Array:
        legal: Array = self._model.view("legal").reshape(-1, self._actions)[nodes].view(bool)
        return legal

    def _revalue(self, nodes: Array) -> Array:
        """Returns the pairs that lead to those of the nodes whose values have moved."""
        nodes, typical = nodes[nodes > PRIOR], self._typical
        v, optimistic = self._values_of(nodes)
        # Far from a lone reward, values are small and their differences still matter.
        scale = np.minimum(abs(v) + 1e-6 * typical, typical)
        far = abs(v - self._v[nodes]) > self._tolerance * scale
        far |= abs(optimistic - self._optimistic_v[nodes]) > _TOLERANCE * typical
        nodes = nodes[far]
        if not len(nodes):
            return nodes
        self._v[nodes], self._optimistic_v[nodes] = v[far], optimistic[far]
        moved = np.zeros(self._nodes, bool)
        moved[nodes] = True
        pairs = _distinct(self._model.view("pair")[moved[self._model.view("to")]])
        tried: Array = pairs[self._model.view("tries")[pairs] > 0]
        return tried

    def _scores(self, states: Array) -> Array:
        """What exploring goes by: untried actions first, then an upper bound on each value."""
        weight = self._weight[states]
        tries = self._model.view("tries").reshape(-1, self._actions)[states].sum(axis=1)
        spread = np.sqrt(self._scatter[states].sum(axis=1, dtype=float) / np.maximum(tries, 1))
        # It widens slowly with the state's visits, so that no bad luck is final.
        spread *= np.sqrt(np.maximum(1, np.log1p(tries) / 3))
        errors = spread[:, None] / np.sqrt(np.where(weight > 0, weight, np.inf))
        scores = self._optimistic[states] + _BENEFIT * errors
        return np.where(self._untested(states), np.inf, scores)

    def _untested(self, states: Array) -> Array:
        """Actions with no tries, and either no start value or one that would have them served."""
        q = self._q[states]
        worth_a_try = (q == self.table.initial[0]) | (q == q.max(axis=1)[:, None])
        worth_a_try[:, self._first_gained :] = True
        untested: Array = worth_a_try & (self._weight[states] == 0)
        return untested

    def _follow_share(self, states: Array) -> None:
        """The share of recent states in which exploring would not take a tried, greedy action."""
        legal, scores = self._legal(states), self._scores(states)
        chosen = np.where(legal, scores, -np.inf).argmax(axis=1)
        q, at = np.where(legal, self._q[states], -np.inf), np.arange(len(states))
        blind = np.isinf(scores[at, chosen]) & (q[at, chosen] == self.table.initial[0])
        strays = (q[at, chosen] < q.max(axis=1)) | blind
        self._seen += len(states)
        self._share += float(strays.mean() - self._share) * len(states) / min(self._seen, 256)

    def _write_all(self) -> None:
        while self._unwritten:
            self._write(self._unwritten.pop())
        self._sweeping = 0.0

    def _write(self, states: Array) -> None:
        """Brings their rows, and the order in which to explore each, up to date."""
        keys = list(map(self._model.keys.__getitem__, states.tolist()))
        rows = dict(zip(keys, self._q[states].tolist(), strict=True))
        self.table.rows.update(rows)
        self.table.ranks.update(zip(keys, _ranks(self._scores(states)), strict=True))
        self._changed |= rows

    def _grow(self) -> None:
        """New nodes start from the table's rows."""
        first, self._nodes = max(self._nodes, PRIOR + 1), len(self._model.keys)
        if self._nodes > len(self._v):
            for name in ("_q", "_v", "_optimistic_v", *_SAVED):
                old = getattr(self, name)
                setattr(self, name, np.zeros((self._nodes * 5 // 4, *old.shape[1:]), old.dtype))
                getattr(self, name)[: len(old)] = old
        if first == self._nodes:
            return
        rows, initial, new = self.table.rows, self.table.initial, np.arange(first, self._nodes)
        self._q[new] = initial[0]
        if known := {
            at: row
            for at, key in enumerate(self._model.keys[first:], first)
            if (row := rows.get(key))
        }:
            self._q[list(known)] = list(known.values())
        self._optimistic[new] = self._q[new] + (self._q[new] == initial[0]) * _BONUS * self._typical
        while self._restored:
            name, saved = self._restored.popitem()
            getattr(self, name)[: len(saved)] = saved
        self._v[new], self._optimistic_v[new] = self._values_of(new)


def _distinct(*parts: Array) -> Array:
    numbers = np.sort(np.concatenate(parts))
    first = np.ones(len(numbers), bool)
    first[1:] = numbers[1:] != numbers[:-1]
    distinct: Array = numbers[first]
    return distinct


def _ranks(scores: Array) -> list[bytes]:
    """For each row, a byte for each score: 255 for the best, and the same for equal ones."""
    order = np.argsort(-scores, axis=1)
    ordered = np.take_along_axis(scores, order, axis=1)
    steps_down = np.zeros(scores.shape, int)
    steps_down[:, 1:] = np.cumsum(ordered[:, 1:] != ordered[:, :-1], axis=1)
    ranks = np.empty(scores.shape, np.uint8)
    np.put_along_axis(ranks, order, np.maximum(255 - steps_down, 0), axis=1)
    return cast(list[bytes], ranks.view(f"V{scores.shape[1]}").ravel().tolist())

"""A game as its log shows it, for one policy to play.

For a table, a move has the outcomes that were logged for that state and action. A network's states
seldom repeat, so the nearest logged states in which its action was played stand in. The mean of
such games is the value that fitted Q evaluation finds with a nearest-neighbour regressor.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..models.exploration import best_legal
from ..models.networks.layers import Array
from ..models.policy import Policy
from ..models.spaces import State
from ..models.tables.table import Table
from ..models.transitions import Transition
from .neighbours import nearest, standardised

# A move is covered if one of so many nearest logged steps played it, no further off than this
# share of the typical distance between states.
_CANDIDATES, _FURTHEST = 48, 0.5
# How many of those that played it stand in: as a rule, and to see how much that choice matters.
_NEIGHBOURS, _WIDER = 3, 12
# In a game of chance, fewer tries than this say nothing of how far luck decided them.
_FEWEST_TRIES = 3


@dataclass(frozen=True)
class Games:
    """Simulated games. One that leaves the log goes on as the log's players did there."""

    returns: Array
    # What each had earned when it first made a move that the log does not cover, or else NaN.
    on_leaving: Array
    unfinished: Array


class LoggedModel:
    """A place is where a game may stand: after each logged step, and then at each logged start."""

    def __init__(self, steps: Sequence[Transition], games: list[list[int]], policy: Policy) -> None:
        values, self._actions = policy.values, policy.description.actions.count
        firsts = [game[0] for game in games]
        # For each place, the step that its own game went on with, or -1.
        self._next = np.array([-1] * len(steps) + firsts)
        for game in games:
            self._next[game[:-1]] = game[1:]
        self._rewards = np.array([step.reward for step in steps])
        self._terminated = np.array([step.terminated for step in steps])
        states = [step.state for step in steps]
        places = [step.state if step.terminated else step.next_state for step in steps]
        places += [states[row] for row in firsts]
        keys = values.keys([*states, *places]) if isinstance(values, Table) else [*states, *places]
        examples: dict[object, State] = dict(zip(keys, [*states, *places], strict=True))
        index = {key: at for at, key in enumerate(examples)}
        numbers = np.array([index[key] for key in keys])
        played_in, self._state = numbers[: len(steps)], numbers[len(steps) :]
        self._known = known = int(played_in.max()) + 1
        self._played = played = np.array([step.action for step in steps])
        # The steps, sorted so that those of a state, and of an action in it, lie together.
        self._order = (pairs := played_in * self._actions + played).argsort()
        tries = np.bincount(pairs, minlength=known * self._actions)
        self._edges, self._tries = np.append(0, tries.cumsum()), tries.reshape(known, -1)
        outcomes = np.where(self._terminated, -1, self._state[: len(steps)]), self._rewards
        self._fewest = _FEWEST_TRIES if _has_chance(pairs, *outcomes) else 1

        q_values = np.array(values.q_values(list(examples.values())))[self._state]
        self._action = best_legal(q_values, ~self._legal(steps, played[firsts]))
        if isinstance(values, Table):
            own = np.arange(len(index))[:, None]
            self._near, self._close = np.minimum(own, known - 1), own < known
        else:
            points = standardised(values.states.stack(list(examples.values())))
            self._near, distances = nearest(points, known, _CANDIDATES)
            visits = self._tries.sum(axis=1)[self._near]
            self._close = (visits.cumsum(axis=1) - visits < _CANDIDATES) & (distances < _FURTHEST)

    def _legal(self, steps: Sequence[Transition], openings: Array) -> Array:
        """No log has a first state's mask. If it has others, what opened any game is legal."""
        legal = np.ones((len(self._state), self._actions), bool)
        masked = [row for row, step in enumerate(steps) if step.next_mask and not step.terminated]
        if masked:
            legal[masked] = [steps[row].next_mask for row in masked]
            by_state = np.tile(np.isin(range(self._actions), openings), (self._state.max() + 1, 1))
            by_state[self._state[masked]] = legal[masked]
            legal[len(steps) :] = by_state[self._state[len(steps) :]]
        return legal

    def sources(self, doubting: bool = False) -> tuple[Array, Array]:
        """For each place, the spans of sorted steps that its move is drawn from; and if it left.

        Those are the move's own tries or, with none, its tries in neighbouring states. `doubting`
        looks further, and does without tries that are too few to tell from luck.
        """
        neighbours, fewest = (_WIDER, self._fewest) if doubting else (_NEIGHBOURS, 1)
        near, close = self._near[self._state], self._close[self._state]
        pairs = near * self._actions + self._action[:, None]
        tries, itself = self._tries.ravel()[pairs] * close, near == self._state[:, None]
        enough = itself & (tries >= fewest)
        usable = np.where(enough.any(axis=1, keepdims=True), enough, ~itself & (tries > 0))
        first = (~usable).argsort(axis=1, kind="stable")[:, :neighbours]
        pairs, usable = np.take_along_axis(pairs, first, 1), np.take_along_axis(usable, first, 1)
        spans, left = np.stack([pairs, pairs + usable]), ~usable[:, 0]
        spans[:, left, 0] = (near[left, 0] + np.array([[0], [1]])) * self._actions
        # In a state that the log only ever arrives in, nothing stands in.
        spans[:, ~close[:, 0] & (self._state >= self._known)] = 0
        return self._edges[spans], left

    def unbroken(self, sources: tuple[Array, Array]) -> tuple[Array, Array]:
        """The same, but a logged game is followed for as long as it plays the policy's moves."""
        spans, left = sources
        same = (self._next >= 0) & (self._played[self._next] == self._action)
        spans = np.where(same[:, None], 0, spans)
        spans[:, same, 0] = self._order.argsort()[self._next[same]] + np.array([[0], [1]])
        return spans, left

    def play(
        self,
        sources: tuple[Array, Array],
        starts: Array,
        weights: Array,
        horizon: int,
        random: np.random.Generator,
    ) -> Games:
        """A game from each of those logged starts. `weights` are the logged steps' own."""
        spans, left = sources
        mass = np.append(0, weights[self._order].cumsum())
        returns, on_leaving = np.zeros(len(starts)), np.full(len(starts), np.nan)
        going, place = np.arange(len(starts)), len(self._rewards) + starts
        for _ in range(horizon):
            leaving = going[left[place] & np.isnan(on_leaving[going])]
            on_leaving[leaving] = returns[leaving]
            low, high = mass[spans[:, place]]
            reach = (high - low).cumsum(axis=1)
            drawn = reach[:, -1] * (1 - random.random(len(going)))
            span = np.arange(len(going)), (reach >= drawn[:, None]).argmax(axis=1)
            at = mass.searchsorted(high[span] - (reach[span] - drawn)) - 1
            can = reach[:, -1] > 0
            going, row = going[can], self._order[at[can].clip(0, len(self._order) - 1)]
            returns[going] += self._rewards[row]
            going, place = going[~self._terminated[row]], row[~self._terminated[row]]
            if not len(going):
                break
        return Games(returns, on_leaving, np.isin(np.arange(len(starts)), going))


def _has_chance(pairs: Array, next_states: Array, rewards: Array) -> bool:
    """Whether a move that is played again has another outcome, a tenth of the time or more."""
    order = pairs.argsort(kind="stable")
    again = np.diff(pairs[order]) == 0
    differs = (np.diff(next_states[order]) != 0) | (np.diff(rewards[order]) != 0)
    return bool(10 * np.sum(again & differs) > np.sum(again))

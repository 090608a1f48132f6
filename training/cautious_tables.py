"""Which of a log's actions only look best by luck, so that a table must not count on them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..models.exploration import best_legal
from ..models.networks.layers import Array
from ..models.tables.table import Table
from ..models.transitions import Transition

# How many standard errors are taken off each value before actions are compared.
_ERRORS = 3.0
_ROUNDS, _SWEEPS = 12, 40


def lucky_actions(
    steps: Sequence[Transition], table: Table, gamma: float
) -> dict[str, dict[int, float]]:
    """Those with a higher value than the action whose lower confidence bound is highest.

    For each, it gives how far its own bound falls short. Where an action always has the same
    outcome, one try is as good as many, and there are none.
    """
    keys = table.keys([step.state for step in steps])
    index = {key: at for at, key in enumerate(dict.fromkeys(keys))}
    actions, initial = len(table.initial), table.initial[0]
    later = table.keys([step.state if step.terminated else step.next_state for step in steps])
    every = (True,) * actions
    # For each distinct outcome: its count, its rewards' sum, and their squares' sum.
    sums: dict[tuple[int, int, tuple[bool, ...]], list[float]] = defaultdict(lambda: [0, 0, 0])
    ended, unknown = len(index), len(index) + 1
    for step, key, next_key in zip(steps, keys, later, strict=True):
        to = ended if step.terminated else index.get(next_key, unknown)
        one = sums[index[key] * actions + step.action, to, tuple(step.next_mask or every)]
        one[:] = one[0] + 1, one[1] + step.reward, one[2] + step.reward**2
    pair, to_state, legal = map(np.array, zip(*sums, strict=True))
    count, total, squares = np.array(list(sums.values())).T

    def by_pair(weights: Array) -> Array:
        return np.bincount(pair, weights, (len(index) + 2) * actions).reshape(-1, actions)

    tries = by_pair(count)
    divisor, fixed = np.maximum(tries, 1), np.zeros(tries.shape)
    fixed[unknown] = initial
    q, bounds = fixed, np.where(tries > 0, 0, -1e300)
    for _ in range(_ROUNDS):
        chosen = best_legal(bounds[to_state], ~legal)
        for _ in range(_SWEEPS):
            ahead = gamma * q[to_state, chosen]
            q = fixed + by_pair(total + count * ahead) / divisor
        scatter = by_pair(squares + 2 * total * ahead + count * ahead**2) - tries * q**2
        errors = np.sqrt(_noise(np.maximum(scatter, 0), tries) / divisor)
        bounds = np.where(tries > 0, q - _ERRORS * errors, -1e300)
    best = bounds.argmax(axis=1, keepdims=True)
    short = np.take_along_axis(bounds, best, 1) - bounds
    lucky = (tries > 0) & (q > np.take_along_axis(q, best, 1))
    return {
        key: {action: float(short[at, action]) for action in lucky[at].nonzero()[0].tolist()}
        for key, at in index.items()
        if lucky[at].any()
    }


def _noise(scatter: Array, tries: Array) -> Array:
    """The variance of one try's worth in each state. The whole log's counts as two more tries."""
    freedom = np.maximum(tries - 1, 0).sum(axis=1, keepdims=True)
    usual = scatter.sum() / max(freedom.sum(), 1)
    noise: Array = (scatter.sum(axis=1, keepdims=True) + 2 * usual) / (freedom + 2)
    return noise

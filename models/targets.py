"""What a network's Q-values are pulled towards."""

from collections.abc import Callable

import numpy as np

from .layers import Array
from .replay import Replay

QFunction = Callable[[Array], Array]


def best_legal(q_values: Array, illegal: Array) -> Array:
    """The greedy action of each row."""
    best: Array = np.where(illegal, -np.inf, q_values).argmax(axis=1)
    return best


def n_step_targets(
    replay: Replay, rows: Array, chooser: QFunction, valuer: QFunction, gamma: float, n_step: int
) -> Array:
    """r₁ + γ r₂ + … + γⁿ Q_valuer(sₙ, argmax Q_chooser(sₙ)) for each of the rows.

    The sum stops early where the episode went on with an action that `chooser` would not take:
    the rewards after it say nothing about the greedy policy.
    """
    last = rows.copy()
    returns = replay.reward[rows]
    discounts = np.full(len(rows), gamma, np.float32)
    best = np.empty(len(rows), np.int64)
    going = np.arange(len(rows))
    for step in range(1, n_step + 1):
        at = last[going]
        best[going] = chosen = best_legal(chooser(replay.next_state[at]), replay.next_illegal[at])
        after = replay.successor[at]
        follows = (after >= 0) & (replay.action[after] == chosen)
        if step == n_step or not follows.any():
            break
        going, after = going[follows], after[follows]
        returns[going] += discounts[going] * replay.reward[after]
        discounts[going] *= gamma
        last[going] = after
    ahead = valuer(replay.next_state[last])[np.arange(len(rows)), best]
    targets: Array = returns + discounts * np.where(replay.terminated[last], 0, ahead)
    return targets

"""What a network's Q-values are pulled towards."""

from collections.abc import Callable

import numpy as np

from ..hyperparameters import NetworkLearning
from .layers import Array
from .replay import Replay

QFunction = Callable[[Array], Array]


def best_legal(q_values: Array, illegal: Array) -> Array:
    """The greedy action of each row."""
    best: Array = np.where(illegal, -np.inf, q_values).argmax(axis=1)
    return best


def shaped(rewards: Array, learning: NetworkLearning) -> Array:
    """Rewards as the network learns them."""
    scaled: Array = rewards * np.float32(learning.reward_scale)
    return (
        scaled.clip(-learning.reward_clip, learning.reward_clip) if learning.reward_clip else scaled
    )


def n_step_targets(
    replay: Replay, rows: Array, chooser: QFunction, valuer: QFunction, learning: NetworkLearning
) -> Array:
    """r₁ + γ r₂ + … + γⁿ Q_valuer(sₙ, argmax Q_chooser(sₙ)) for each of the rows.

    The sum stops early where the episode went on with an action that `chooser` would not take:
    the rewards after it say nothing about the greedy policy.
    """
    gamma, n_step = learning.gamma, learning.n_step
    last = rows.copy()
    returns = shaped(replay.reward[rows], learning)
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
        returns[going] += discounts[going] * shaped(replay.reward[after], learning)
        discounts[going] *= gamma
        last[going] = after
    ahead = valuer(replay.next_state[last])[np.arange(len(rows)), best]
    targets: Array = returns + discounts * np.where(replay.terminated[last], 0, ahead)
    return targets

"""The DQN loss, and the Bellman targets that it pulls a network's Q-values towards."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn import functional

from ..exploration import best_legal
from ..hyperparameters import NetworkLearning
from .layers import Array
from .replay import Replay

QFunction = Callable[[Array], Array]


def dqn_loss(
    q_values: Tensor, actions: Tensor, targets: Tensor, learning: NetworkLearning
) -> Tensor:
    """How far Q(s, a) is from its Bellman target. `actions` and `targets` are columns."""
    played = q_values.gather(1, actions)
    if learning.loss == "huber":
        loss = functional.huber_loss(played, targets, delta=learning.huber_delta)
    else:
        loss = functional.mse_loss(played, targets)
    if learning.conservatism:
        # Conservative Q-learning: the cross-entropy is logsumexp(Q) − Q(action played).
        loss = loss + learning.conservatism * functional.cross_entropy(q_values, actions[:, 0])
    return loss


def n_step_targets(
    replay: Replay, rows: Array, chooser: QFunction, valuer: QFunction, learning: NetworkLearning
) -> Array:
    """r₁ + γ r₂ + … + γⁿ Q_valuer(sₙ, argmax Q_chooser(sₙ)) for each of the rows.

    The sum stops early where the episode went on with an action that `chooser` would not take:
    the rewards after it say nothing about the greedy policy.
    """
    gamma, n_step = learning.gamma, learning.n_step
    last = rows.copy()
    returns = learning.shaped(replay.reward[rows])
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
        returns[going] += discounts[going] * learning.shaped(replay.reward[after])
        discounts[going] *= gamma
        last[going] = after
    ahead = valuer(replay.next_state[last])[np.arange(len(rows)), best]
    targets: Array = returns + discounts * np.where(replay.terminated[last], 0, ahead)
    return targets

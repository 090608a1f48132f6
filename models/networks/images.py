"""What a DQN does otherwise when its states are pixels."""

import numpy as np
from msgspec.structs import replace

from ..hyperparameters import NetworkLearning
from .dqn_loss import QFunction, n_step_targets
from .layers import Array
from .replay import Replay

# The most pixels that a scale is measured on.
_MEASURED = 2**24


def pixel_scale(replay: Replay, random: np.random.Generator) -> tuple[Array, Array]:
    """Each pixel's mean, which takes the background away, and one deviation for them all.

    A convolution needs a sprite to look the same everywhere, however seldom it goes there.
    """
    count = max(2, _MEASURED // replay.state[:1].size)
    states = replay.state[random.permutation(len(replay))[:count]].astype(np.float32)
    mean = states.mean(axis=0)
    states -= mean
    return mean, np.full_like(mean, np.sqrt(np.square(states, out=states).mean()))


def uncut_targets(
    replay: Replay, rows: Array, chooser: QFunction, valuer: QFunction, learning: NetworkLearning
) -> Array:
    """As `n_step_targets`, but the sum goes on whichever actions followed, as Rainbow's does.

    To ask `chooser` about each of them would cost more than the update itself.
    """
    last = rows.copy()
    returns, discounts = np.zeros(len(rows), np.float32), np.ones(len(rows), np.float32)
    for _ in range(learning.n_step - 1):
        going = replay.successor[last] >= 0
        returns[going] += discounts[going] * learning.shaped(replay.reward[last[going]])
        discounts[going] *= learning.gamma
        last[going] = replay.successor[last[going]]
    final = n_step_targets(replay, last, chooser, valuer, replace(learning, n_step=1))
    targets: Array = returns + discounts * final
    return targets

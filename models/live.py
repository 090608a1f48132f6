"""What a trained policy learns by once it is served."""

import math
from typing import TypeVar

from msgspec.structs import replace

from .guard import value_bound
from .hyperparameters import NetworkLearning, TableLearning
from .policy import TableDescription

Settings = TypeVar("Settings", bound=TableLearning | NetworkLearning)

# A trained table is close to right, so live transitions should only nudge it.
LIVE_ALPHA = 0.003
# How many times the largest reward of training a live one may be.
JACKPOT = 1000


def table_bound(description: TableDescription) -> float:
    """How large a trained table's values may grow. A wider `reward_range` raises it in step."""
    learning, training = description.learning, description.training or {}
    usual = training.get("largest_reward", training.get("largest_value"))
    if learning.reward_range is None or not isinstance(usual, float | int):
        return math.inf
    usual = max(usual, max(map(abs, learning.reward_range)) / JACKPOT)
    return value_bound(usual, learning.gamma, abs(learning.initial_value))


def live_settings(learning: Settings, largest_reward: float) -> Settings:
    bound = JACKPOT * largest_reward
    accepted = learning.reward_range or ((-bound, bound) if bound > 0 else None)
    live = replace(learning, epsilon=0.0, epsilon_decay="constant", reward_range=accepted)
    if isinstance(learning, TableLearning):
        return replace(live, alpha=min(LIVE_ALPHA, learning.alpha))
    assert isinstance(learning, NetworkLearning)
    blank = NetworkLearning()
    return replace(
        live,
        warm_up=0,
        scaling_steps=0,
        conservatism=0.0,
        average_rate=blank.average_rate,
        replay=min(learning.replay, blank.replay),
    )

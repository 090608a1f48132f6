"""How large Q-values can be, given the rewards."""

import math


def is_plausible(largest_value: float, largest_reward: float, gamma: float, start: float) -> bool:
    """Whether rewards of that size, and first values of size `start`, can explain a value."""
    return math.isfinite(largest_value) and largest_value <= value_bound(
        largest_reward, gamma, start
    )


def value_bound(largest_reward: float, gamma: float, start: float) -> float:
    horizon = 1 / max(1 - gamma, 1e-4)
    return 20 * (max(largest_reward, 1) * horizon + start)

"""Choosing an action from its Q-values."""

import math
from random import Random

from .hyperparameters import Learning
from .spaces import Mask


def epsilon_at(learning: Learning, transitions: int) -> float:
    """The share of random actions once the policy has seen so many transitions."""
    if learning.epsilon_decay == "constant":
        return learning.epsilon
    floor = min(learning.epsilon_floor, learning.epsilon)
    progress = transitions / learning.epsilon_steps
    if progress >= 1:
        return floor
    # The exponential curve closes 99% of the gap by `epsilon_steps`.
    left = 1 - progress if learning.epsilon_decay == "linear" else 0.01**progress
    return floor + (learning.epsilon - floor) * left


def greedy(q_values: list[float], mask: Mask | None = None) -> int:
    """The best legal action; the lowest of them in a tie."""
    if mask is not None:
        q_values = [q if legal else -math.inf for q, legal in zip(q_values, mask, strict=True)]
    return q_values.index(max(q_values))


def choose(
    q_values: list[float], mask: Mask | None, epsilon: float, random: Random
) -> tuple[int, float]:
    """An ε-greedy action and its probability. While exploring, ties are broken at random."""
    if not epsilon:
        return greedy(q_values, mask), 1.0
    actions = range(len(q_values))
    legal = actions if mask is None else [action for action in actions if mask[action]]
    top = q_values[greedy(q_values, mask)]
    best = [action for action in legal if q_values[action] == top]
    among = legal if random.random() < epsilon else best
    action = among[int(random.random() * len(among))]
    return action, epsilon / len(legal) + (q_values[action] == top) * (1 - epsilon) / len(best)

"""Choosing an action from its Q-values."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from itertools import compress
from random import Random
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from .hyperparameters import Learning
from .spaces import Mask

Settings = TypeVar("Settings", bound=Learning)


class Uncertainty(Struct, frozen=True):
    """How unsure a learner is, which decides how its players explore."""

    # The share of actions that it expects not to be greedy.
    share: float = 0.0
    # Of the softmax over Q-values; at 0, only the best actions are played.
    temperature: float = 0.0
    # While it has no idea, actions are random, and the last one is held with this probability.
    hold: float | None = None


def chances(
    preferences: list[float], mask: Mask | None, uncertainty: Uncertainty, previous: int | None
) -> list[float]:
    """The probability of each action."""
    legal, hold = mask or [True] * len(preferences), uncertainty.hold
    top = max(compress(preferences, legal) if mask else preferences)
    if hold is None and not uncertainty.temperature and preferences.count(top) == 1:
        weights = [0.0] * len(legal)
        weights[preferences.index(top)] = 1.0
        return weights
    if hold is not None:
        weights = list(map(float, legal))
        if previous is not None and legal[previous]:
            weights[previous] += sum(legal) * hold / (1 - hold)
    elif temperature := uncertainty.temperature:
        pairs = zip(preferences, legal, strict=True)
        weights = [math.exp((q - top) / temperature) if allowed else 0.0 for q, allowed in pairs]
    else:
        weights = [
            float(allowed and q == top) for q, allowed in zip(preferences, legal, strict=True)
        ]
    total = sum(weights)
    return [weight / total for weight in weights]


def draw(weights: list[float], random: Random) -> int:
    """An action, by their probabilities. `Random.choices` takes four times as long."""
    left = random.random()
    for action, weight in enumerate(weights):
        if (left := left - weight) < 0:
            return action
    return weights.index(max(weights))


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


def remaining_schedule(learning: Settings, transitions: int) -> Settings:
    """The settings under which ε goes on from where it has got to."""
    if learning.epsilon_decay == "constant":
        return learning
    steps = max(1, learning.epsilon_steps - transitions)
    return replace(learning, epsilon=epsilon_at(learning, transitions), epsilon_steps=steps)


def place_on_schedule(learning: Learning, epsilon: float) -> int:
    """After how many transitions the schedule is down to this ε, or as near as it gets."""
    steps = range(learning.epsilon_steps)
    return bisect_left(steps, True, key=lambda done: epsilon_at(learning, done) <= epsilon)


def greedy(q_values: list[float], mask: Mask | None = None) -> int:
    """The best legal action; the lowest of them in a tie."""
    if mask is None:
        return q_values.index(max(q_values))
    top = max(compress(q_values, mask))
    action = q_values.index(top)
    while not mask[action]:
        action = q_values.index(top, action + 1)
    return action


def best_legal(q_values: NDArray[Any], illegal: NDArray[Any]) -> NDArray[Any]:
    """The greedy action of each row."""
    best: NDArray[Any] = np.where(illegal, -np.inf, q_values).argmax(axis=1)
    return best


def choose(q_values: list[float], mask: Mask | None, epsilon: float, random: Random) -> int:
    """An ε-greedy action. While exploring, ties are broken at random."""
    if not epsilon:
        return greedy(q_values, mask)
    if random.random() < epsilon:
        return any_legal(len(q_values), mask, random)
    top = max(q_values if mask is None else compress(q_values, mask))
    if q_values.count(top) == 1:
        return q_values.index(top)
    best = [q == top and (mask is None or mask[action]) for action, q in enumerate(q_values)]
    return any_legal(len(q_values), best, random)


def any_legal(actions: int, mask: Mask | None, random: Random) -> int:
    if mask is None:
        return int(random.random() * actions)
    legal = list(compress(range(actions), mask))
    return legal[int(random.random() * len(legal))]


def epsilon_chances(q_values: list[float], mask: Mask | None, epsilon: float) -> list[float]:
    """The probability with which `choose` gives each action."""
    if not epsilon:
        best = greedy(q_values, mask)
        return [float(action == best) for action in range(len(q_values))]
    legal, sure = mask or [True] * len(q_values), chances(q_values, mask, Uncertainty(), None)
    each = epsilon / sum(legal)
    return [each * allowed + (1 - epsilon) * one for one, allowed in zip(sure, legal, strict=True)]


class NewActions(Struct, frozen=True):
    """Those that a policy has gained, from the `first` on, and has yet to see enough of."""

    first: int
    tries_left: int
    share: float = 0.1

    def mixed_into(self, weights: list[float], mask: Mask | None) -> list[float]:
        new = [at >= self.first and (mask is None or mask[at]) for at in range(len(weights))]
        if not (count := sum(new)):
            return weights
        pairs = zip(weights, new, strict=True)
        return [(1 - self.share) * weight + self.share * one / count for weight, one in pairs]

    def after(self, played: Iterable[int]) -> "NewActions | None":
        left = self.tries_left - sum(action >= self.first for action in played)
        return replace(self, tries_left=left) if left > 0 else None

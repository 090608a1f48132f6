"""How likely each action is, from its value. `legal` has at least one true flag."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple


class Exploring(NamedTuple):
    """A copy's `explore`. With the defaults, play is greedy."""

    epsilon: float = 0
    temperature: float = 0
    hold: float = 0
    random_ties: bool = False
    new_from: int = 0
    new_share: float = 0

    def chances(
        self, values: list[float], legal: Sequence[bool], previous: int | None
    ) -> list[float]:
        epsilon, temperature, hold, random_ties, new_from, new_share = self
        top, pairs = max(compress(values, legal)), zip(values, legal, strict=True)
        if temperature:
            weights = [math.exp((q - top) / temperature) if can else 0.0 for q, can in pairs]
        else:
            weights = [float(can and q == top) for q, can in pairs]
            if not random_ties:
                best, weights = weights.index(1), [0.0] * len(weights)
                weights[best] = 1.0
        if not (epsilon and previous in range(len(legal)) and legal[previous or 0]):
            hold = 0
        greedy, each = (1 - hold) * (1 - epsilon) / sum(weights), (1 - hold) * epsilon / sum(legal)
        chances = [greedy * weight + each * can for weight, can in zip(weights, legal, strict=True)]
        if hold:
            chances[previous or 0] += hold
        if new_share and (new := sum(legal[new_from:])):
            return [
                (1 - new_share) * chance + new_share / new * (action >= new_from and legal[action])
                for action, chance in enumerate(chances)
            ]
        return chances


GREEDY = Exploring()


def skill_chances(values: list[float], legal: Sequence[bool], skill: float) -> list[float]:
    """For a skill below 1. docs/client-protocol.md has the formula."""
    top = max(compress(values, legal))
    gaps = [top - q for q in compress(values, legal)]
    unit, levels = sum(gaps) / len(gaps) or 1.0, sorted(set(gaps))
    weights = [
        (1 - skill) ** (bisect_left(levels, top - q) + (top - q) / unit) if can else 0.0
        for q, can in zip(values, legal, strict=True)
    ]
    total = sum(weights)
    return [weight / total for weight in weights]

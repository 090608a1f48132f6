"""Playing below a policy's best, for a level of difficulty."""

from bisect import bisect_left
from itertools import compress

from .spaces import Mask


def skill_chances(q_values: list[float], mask: Mask | None, skill: float) -> list[float]:
    """The probability of each action, for a skill below 1. At 0 every legal one is as likely.

    An action's weight is (1 − skill) to the power of how bad it is: the number of better values,
    plus how far it is below the best, in units of the mean such gap. Neither has a scale.
    """
    legal = mask or [True] * len(q_values)
    top = max(compress(q_values, legal))
    gaps = [top - q for q in compress(q_values, legal)]
    unit, levels = sum(gaps) / len(gaps) or 1.0, sorted(set(gaps))
    weights = [
        (1 - skill) ** (bisect_left(levels, top - q) + (top - q) / unit) if allowed else 0.0
        for q, allowed in zip(q_values, legal, strict=True)
    ]
    total = sum(weights)
    return [weight / total for weight in weights]

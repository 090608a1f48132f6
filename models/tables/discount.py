"""Which γ a table was trained with, from how its values fit the transitions of its own play."""

from collections.abc import Sequence

import numpy as np

from ..transitions import Transition
from .table import Table

_FEWEST_STATES, _MOST_TRANSITIONS = 8, 5000
# A γ is wrong when the fit is so far from it, and by so many standard errors.
_GAP, _ERRORS = 0.02, 4


class DiscountFit:
    """Fits Q(s, a) − r = γ V(s′). V(s′) is noisy, so Q(s, a) is used as its instrument."""

    def __init__(self, table: Table, gamma: float) -> None:
        self._table, self._gamma = table, gamma
        self._states: set[str] = set()
        self._samples: list[tuple[float, float, float]] = []
        self._heard = 0

    @property
    def is_over(self) -> bool:
        return self._heard >= _MOST_TRANSITIONS

    def better_gamma(self, transitions: Sequence[Transition]) -> float | None:
        for step in transitions[:_MOST_TRANSITIONS]:
            self._add(step)
        self._heard += len(transitions)
        if len(self._states) < _FEWEST_STATES:
            return None
        q, reward, ahead = np.array(self._samples).T
        if not (weight := q @ ahead):
            return None
        fit = float(q @ (q - reward) / weight)
        error = np.linalg.norm(q * (q - reward - fit * ahead)) / abs(weight)
        # Half-trained values look like a low γ, and learning on with one would do harm.
        errors = _ERRORS if fit > self._gamma else 10 * _ERRORS
        is_clear = (
            abs(fit - self._gamma) > max(_GAP, errors * error) and 0 < fit < 1 + 2 * error + _GAP
        )
        # Too low a γ does lasting harm, and too high a one does not.
        return round(min(fit + 2 * float(error), 0.999), 3) if is_clear else None

    def _add(self, step: Transition) -> None:
        """Only a state's best action is likely to have been trained to the end."""
        row, known = self._table.row(step.state)
        ahead, goes_on = ([0.0], True) if step.terminated else self._table.row(step.next_state)
        if known and goes_on and row[step.action] == max(row):
            self._states.add(step.state)
            self._samples.append((row[step.action], step.reward, max(ahead)))

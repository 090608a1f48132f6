"""Wins, draws and losses against an opponent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .one_side import GameEnvironment, Player

_Z = 1.96


@dataclass(frozen=True)
class Results:
    wins: int
    draws: int
    losses: int

    @classmethod
    def of(cls, returns: Sequence[float]) -> "Results":
        """From those of an environment that `against` gave."""
        return cls(returns.count(1), returns.count(0), returns.count(-1))

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    @property
    def score(self) -> float:
        """The share of the points, where a draw is half a win."""
        return (self.wins + self.draws / 2) / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the score. Draws only make it wider than it need be."""
        games, score = self.games, self.score
        centre = (score + _Z**2 / (2 * games)) / (1 + _Z**2 / games)
        margin = _Z * math.sqrt(games * score * (1 - score) + _Z**2 / 4) / (games + _Z**2)
        return max(centre - margin, 0.0), min(centre + margin, 1.0)

    @property
    def is_ahead(self) -> bool:
        """By more than luck would explain."""
        return self.games > 0 and self.interval[0] > 0.5


def against(game: GameEnvironment, opponent: Player | None, opening: int) -> GameEnvironment:
    """The environment whose returns are results against that opponent, or against random play."""
    return replace(game, opponent=opponent, opening=opening, results_only=True)

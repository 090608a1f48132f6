"""The mean and spread of some episodes' returns."""

import math
from collections.abc import Iterable

import msgspec


class Returns(msgspec.Struct, frozen=True):
    count: int = 0
    mean: float = 0.0
    # The sum of squared distances from the mean.
    squares: float = 0.0

    def plus(self, scores: Iterable[float]) -> "Returns":
        count, mean, squares = self.count, self.mean, self.squares
        for score in scores:
            count, gap = count + 1, score - mean
            mean += gap / count
            squares += gap * (score - mean)
        return Returns(count, mean, squares)

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else 0.0

"""Episodes' returns: adding them up from interleaved transitions, and their mean and spread."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from ..transitions import Transition


class Returns(msgspec.Struct, frozen=True):
    count: int = 0
    mean: float = 0.0
    # The sum of squared distances from the mean.
    squares: float = 0.0

    @staticmethod
    def of(scores: Sequence[float]) -> "Returns":
        mean = sum(scores) / (len(scores) or 1)
        return Returns(len(scores), mean, math.dist(scores, [mean] * len(scores)) ** 2)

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


# Past this many unfinished episodes, the half that began first is forgotten.
MOST_OPEN = 100_000


class Episodes:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str | None], float] = {}

    def add(self, transitions: Sequence[Transition]) -> list[float]:
        """The returns of the episodes that these transitions end, if played at full skill."""
        finished, running = [], self._open
        for step in transitions:
            key = step.sender, step.episode
            reward = step.reward if step.skill is None else math.nan
            if not (step.terminated or step.truncated):
                running[key] = running.get(key, 0.0) + reward
            elif not math.isnan(score := running.pop(key, 0.0) + reward):
                finished.append(score)
        if len(running) > MOST_OPEN:
            self._open = dict(list(running.items())[-MOST_OPEN // 2 :])
        return finished


@lru_cache(256)
def magnitude(reward: float) -> float:
    """The nearest power of two, with its sign. Rewards of one magnitude are alike."""
    return reward and math.copysign(2.0 ** round(math.log2(abs(reward))), reward)


def scoped(sender: str, episode: str) -> str:
    """An episode's name among those of all senders, as a trial hashes it."""
    return f"{sender}\0{episode}" if sender else episode

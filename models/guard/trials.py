"""A trial: a challenger plays a share of the episodes, until a test says to promote or drop it."""

import hashlib
import math
from typing import Literal

import msgspec

from .returns import Returns

SHARE = 0.2
# A challenger that is no better is promoted in at most one trial of this many.
EVIDENCE = 20
_FEWEST_EPISODES = 5
MOST_EPISODES = 2000

Verdict = Literal["promote", "drop"]


class Trial(msgspec.Struct):
    version: int
    # Only episodes that began after this time count.
    began: float
    # The learner always has a newer candidate, so its own are kept only while they lead.
    patient: bool = True
    challenger: Returns = Returns()
    incumbent: Returns = Returns()

    def takes(self, episode: str) -> bool:
        """Whether the challenger plays this episode. Every process gets the same answer."""
        digest = hashlib.blake2b(f"{self.version} {episode}".encode(), digest_size=4).digest()
        return int.from_bytes(digest) < SHARE * 2**32

    def verdict(self) -> Verdict | None:
        """May be asked after every episode."""
        new, old = self.challenger, self.incumbent
        fewest = min(new.count, old.count)
        if fewest < _FEWEST_EPISODES:
            # One side gets no episodes when a few players each keep one name for all of theirs.
            return "drop" if max(new.count, old.count) > 200 else None
        gain = new.mean - old.mean
        pooled = (new.squares + old.squares) / (new.count + old.count - 2)
        size = 1 / (1 / new.count + 1 / old.count)
        apart = new.deviation**2 / new.count + old.deviation**2 / old.count
        error = math.sqrt(max(pooled / size, apart, 1e-18 * max(old.mean**2, 1e-18)))
        if gain > 0 and _evidence(gain / error, size, fewest - 1) >= EVIDENCE:
            return "promote"
        # A wrong drop costs only time, so it needs less proof.
        hopeless = gain + 2.5 * error < 0.05 * abs(old.mean)
        lagging = not self.patient and gain < 0.7 * error
        return "drop" if hopeless or lagging or new.count >= MOST_EPISODES else None


def _evidence(t: float, size: float, freedom: int) -> float:
    """How much likelier a t statistic is if the challenger is better, by a half-normal effect.

    This is the t-test's mixture likelihood ratio. While the means are equal, the chance that it
    ever reaches x is at most 1/x, however often it is looked at.
    """
    spread, square = 1 + size, t * t / freedom
    log_ratio = (freedom + 1) / 2 * (math.log1p(square) - math.log1p(square / spread))
    # Counting only gains doubles the ratio, less the little weight that losses would have had.
    return math.exp(min(log_ratio, 700)) / math.sqrt(spread) * (1 + math.erf(t / 3))

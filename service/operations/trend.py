"""Whether a policy is getting better, by the returns that its players report."""

import math
import time
from typing import Literal, NamedTuple

from ...models.guard.returns import Returns
from ..store.activity import FIRST_EPISODES, RECENT_EPISODES, REMEMBERED_SECONDS
from ..store.progress import Progress
from ..wording import figure

# In standard errors. The page asks every second, and the best of many blocks was lucky.
_CLEAR, _CLEAR_OF_BEST = 3, 5
# A smaller share of the returns' size is no change worth a word.
_MATTERS = 0.05


class Direction(NamedTuple):
    direction: Literal["unknown", "better", "levelled off", "steady", "worse"]
    detail: str


def direction_of(progress: Progress) -> Direction:
    trend = progress.activity.trend
    half = min(trend.episodes // 2, len(progress.recent_returns))
    if half < FIRST_EPISODES // 2:
        since = " since it was last changed" * (progress.episodes > trend.episodes)
        ended = f"Episodes that have ended{since}: {trend.episodes}"
        return Direction("unknown", f"{ended}. It takes {FIRST_EPISODES} to tell.")
    first, now = Returns.of(trend.first[:half]), Returns.of(progress.recent_returns[-half:])
    earn = f"Its last {now.count} episodes earned {figure(now.mean)} on average"
    at_first = f"{figure(first.mean)} in its first {first.count}"
    if trend.best and _leads(trend.best, now, _CLEAR_OF_BEST):
        return Direction("worse", f"{earn}, down from {figure(trend.best.mean)} at its best.")
    if _leads(first, now) and time.time() - trend.began < REMEMBERED_SECONDS:
        return Direction("worse", f"{earn}, down from {at_first}.")
    if not _leads(now, first):
        return Direction("steady", f"{earn}, against {at_first}.")
    level = trend.episodes >= 3 * RECENT_EPISODES and now.mean <= _within_luck(trend.blocks[0], now)
    return Direction("levelled off" if level else "better", f"{earn}, up from {at_first}.")


def _within_luck(usual: Returns, other: Returns, errors: float = 1) -> float:
    """The highest mean of `other` that would be no different from the usual one."""
    # Pooled, since a few episodes, such as 20 losses in a row, say little of their own spread.
    variance = (usual.squares + other.squares) / (usual.count + other.count - 2)
    error = math.sqrt(variance * (1 / usual.count + 1 / other.count))
    return usual.mean + max(errors * error, _MATTERS * abs(usual.mean))


def _leads(higher: Returns, lower: Returns, errors: float = _CLEAR) -> bool:
    return higher.mean > _within_luck(lower, higher, errors)

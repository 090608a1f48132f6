"""When a learning network serves every update, and when only small steps from a proven version.

The rule is on docs/online-learning.md. It sees only the returns of the policy's own episodes.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import msgspec

from .on_policy import Episode
from .returns import Returns

_WINDOWS = (10, 20, 30, 40, 60, 100)
# In transitions: how long returns must have stopped rising, and how long a best is waited for.
_PLATEAU = 40_000
_PATIENCE = 80_000
# In transitions, between trials. It grows with each trial that the candidate loses.
_FIRST_GAP, _LONGEST_GAP = 2_000, 200_000
# The share of actions that may differ from the policy's own, beyond its exploration. While every
# update is served, the policy itself moves between choosing an action and hearing of it.
_STRAY_STEADY, _STRAY_MOVING = 0.01, 0.15

Decision = Literal["fallen", "settled", "no better", "trial"]


class GuardState(msgspec.Struct):
    # The version that small steps start from. A blank network has none.
    proven: int | None = None
    everything: bool = False
    why: str = ""
    # Only episodes that began after this time count.
    began: float = 0.0
    # In small steps: what the proven version earns. With everything served: the best seen.
    baseline: Returns = Returns()
    baseline_at: int = 0
    # With everything served: what was earned before that.
    start: Returns = Returns()
    # Score, steps and deviations of the latest episodes.
    recent: list[tuple[float, int, int]] = []
    # The version was taken from a moving candidate, and has yet to earn its baseline itself.
    on_probation: bool = False
    trial_gap: int = _FIRST_GAP
    next_trial: int = 0

    def observe(self, episodes: Sequence[Episode], seen: int, exploring: float) -> Decision | None:
        """Takes episodes that the served values played, after `seen` transitions in all.

        `exploring` is the share of actions that the policy's own ε makes other than greedy.
        """
        for episode in episodes:
            if episode.began > self.began and is_own(episode, exploring):
                self.recent.append((episode.score, episode.steps, episode.deviations))
                del self.recent[: -_WINDOWS[-1]]
                if decision := self._rising(seen) if self.everything else self._steady(exploring):
                    return decision
        due = (
            not (self.everything or self.on_probation)
            and len(self.recent) >= _WINDOWS[0]
            and seen >= self.next_trial
        )
        return "trial" if due and episodes else None

    def serve_everything(self, why: str, now: float, seen: int) -> None:
        self.start, self.baseline_at = self.window(_WINDOWS[0]), seen
        self.everything, self.why, self.began, self.recent = True, why, now, []

    def protect(self, version: int, baseline: Returns, why: str, now: float, seen: int) -> None:
        self.proven, self.baseline, self.trial_gap = version, baseline, _FIRST_GAP
        self.everything, self.why, self.began, self.recent = False, why, now, []
        self.next_trial, self.on_probation = seen + self.trial_gap, False

    def lost_trial(self, seen: int) -> None:
        self.trial_gap = min(self.trial_gap * 3 // 2, _LONGEST_GAP)
        self.next_trial = seen + self.trial_gap

    def window(self, size: int) -> Returns:
        return Returns().plus(score for score, _, _ in self.recent[-size:])

    def _steady(self, exploring: float) -> Decision | None:
        telling = self._telling_sizes()
        if self.on_probation and len(self.recent) >= telling[0]:
            self.on_probation, baseline = False, self.baseline
            allowance = max(0.05 * abs(baseline.mean), baseline.deviation / 2)
            if self.window(telling[0]).mean < baseline.mean - allowance:
                return "fallen"
        # A lone ending is as likely to be a test or a fragment as a whole game.
        played = [row for row in self.recent if row[1] > 1]
        young = self.baseline.count < _WINDOWS[-1]
        for size in _WINDOWS:
            latest = played[-size:]
            steps, deviations = sum(row[1] for row in latest), sum(row[2] for row in latest)
            # Exploration that the baseline did not have lowers returns by itself.
            if len(latest) < size or deviations > (1.5 * exploring + _STRAY_STEADY) * steps:
                continue
            window = Returns().plus(row[0] for row in latest)
            if not self.baseline.count:
                self.baseline = window
            elif size in telling and _clearly_below(window, self.baseline, errors=5):
                return "fallen"
            elif young and size == _WINDOWS[0] and len(played) > 2 * size:
                # Its first few may have been lucky. The latest stay out: they may begin a fall.
                self.baseline = self.baseline.plus([played[-size - 1][0]])
        return None

    def _telling_sizes(self) -> Sequence[int]:
        """Where games are only won, drawn or lost, a short run of any of those means little."""
        counts = Counter(score for score, _, _ in self.recent)
        coarse = len(counts) <= 3 and sum(count > 1 for count in counts.values()) > 1
        if coarse and self.baseline.count:  # no luck explains scores that are all on one side of it
            coarse = min(counts) <= self.baseline.mean <= max(counts)
        return _WINDOWS[-1:] if coarse else _WINDOWS

    def _rising(self, seen: int) -> Decision | None:
        if self.start.count < _WINDOWS[0]:
            self.start = self.start.plus([self.recent[-1][0]])
            return None
        sizes = self._telling_sizes()
        windows = [self.window(size) for size in sizes if size <= len(self.recent)]
        if not windows:
            return None
        better = [window for window in windows if _clearly_below(self.start, window, errors=4)]
        latest, best = (better or windows)[0], self.baseline
        step = abs(best.mean - self.start.mean) / 10
        if not best.count or latest.mean > best.mean + step:
            self.baseline, self.baseline_at = latest, seen
        waited = seen - self.baseline_at
        scores = [score for score, _, _ in self.recent[-sizes[0] :]]
        at_ceiling = scores.count(max(scores)) >= 0.9 * len(scores)
        # After a fall, the best is at least what was expected, and getting back to that is enough.
        good = (better or self.proven is not None) and latest.mean >= best.mean - step
        if good and (at_ceiling or waited >= _PLATEAU):
            self.baseline = latest
            return "settled"
        if waited >= _PATIENCE:
            self.baseline, self.baseline_at = latest, seen
            if not better and self.proven is not None:
                return "no better"
        return None


def first_guard_state(
    version: int, origin: str, baseline: Returns, why: str, seen: int
) -> GuardState:
    """Anything but a blank network is taken to be good, until its returns say otherwise."""
    state = GuardState(everything=True, why="it started blank, so there is nothing to lose")
    if origin != "blank":
        state.protect(version, baseline, why, 0.0, seen)
    return state


def is_own(episode: Episode, exploring: float) -> bool:
    """Whether the policy, and not chance or a person, played the episode."""
    strays = max(episode.deviations / episode.steps, episode.sender_rate.strays())
    return strays <= 1.5 * exploring + _STRAY_MOVING


def _clearly_below(low: Returns, high: Returns, errors: float) -> bool:
    """By a tenth, and by so many standard errors."""
    spread = max(low.deviation, high.deviation)
    error = math.sqrt(spread**2 / low.count + high.deviation**2 / high.count)
    return high.mean - low.mean > max(0.1 * abs(high.mean), errors * error)


def is_plausible(largest_value: float, largest_reward: float, gamma: float, start: float) -> bool:
    """Whether rewards of that size, and first values of size `start`, can explain a value."""
    return math.isfinite(largest_value) and largest_value <= value_bound(
        largest_reward, gamma, start
    )


def value_bound(largest_reward: float, gamma: float, start: float) -> float:
    horizon = 1 / max(1 - gamma, 1e-4)
    return 20 * (max(largest_reward, 1) * horizon + start)

"""Keeping the figures that the dashboard draws."""

import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from ...models.guard.returns import sender_of
from ...models.tables.table import Table
from ...models.transitions import Transition
from ..store import catalogue
from ..store.progress import POINTS, Point
from .state import LearnerState

_SAMPLE = 64
# About how many transitions a share remembers.
_MEMORY = 1000
_MOST_ACTIONS = 50
_EPISODES = 30


class Stats:
    def __init__(self, course: LearnerState) -> None:
        self._course = course
        self._since, self._transitions = time.time(), 0
        self._ended = False
        values = course.live.policy.values
        course.progress.activity.table_states = (
            len(values.rows) if isinstance(values, Table) else None
        )

    def saw(self, transitions: Sequence[Transition], returns: Sequence[float]) -> None:
        """Call after learning from them."""
        course, activity = self._course, self._course.progress.activity
        sample, values = transitions[-_SAMPLE:], course.live.policy.values
        weight = min(1.0, len(transitions) / min(_MEMORY, course.progress.applied or 1))
        shares = Counter(
            {action: (1 - weight) * share for action, share in activity.action_shares.items()}
        )
        for step in sample:
            shares[step.action] += weight / len(sample)  # type: ignore[assignment]
        activity.action_shares = dict(shares.most_common(_MOST_ACTIONS))
        rewards = [abs(step.reward) for step in transitions]
        if (largest := max(rewards)) > abs(activity.largest_reward[0]):
            step = transitions[rewards.index(largest)]
            activity.largest_reward = step.reward, sender_of(step.episode)
            activity.rewarded = True
        if isinstance(values, Table):
            new = max(0, len(values.rows) - (activity.table_states or 0)) / len(transitions)
            activity.new_state_share += weight * (min(new, 1) - activity.new_state_share)
            activity.table_states = len(values.rows)
        self._transitions += len(transitions)
        self._ended = self._ended or bool(returns)
        latest = course.progress.recent_returns[-_EPISODES:]
        played = fmean(latest) if self._ended and latest else None
        if (now := time.time()) - self._since < 1 and activity.points:
            if played is not None:  # in case nothing more comes, and this point stays the last
                activity.points[-1] = replace(activity.points[-1], mean_return=played)
            return
        with course.store.reading() as connection:
            lag = catalogue.get(connection, course.policy).head - course.revision
        with np.errstate(all="ignore"):
            top = float(np.max(values.q_values([step.state for step in sample]), axis=1).mean())
        rate = self._transitions / max(now - self._since, 1)
        point = Point(now, rate, lag, course.epsilon(), played, course.progress.td_error, top)
        activity.points = [*activity.points, point][-POINTS:]
        self._since, self._transitions, self._ended = now, 0, False

"""Keeping the figures that the dashboard draws."""

import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from ...models.guard.returns import Episodes, Returns
from ...models.transitions import Transition
from ..store import catalogue
from ..store.progress import POINTS, Point
from .state import LearnerState

_SAMPLE = 64
# About how many transitions a share remembers.
_MEMORY = 1000
_MOST_ACTIONS = 50
_EPISODES, _RECENT_EPISODES = 30, 100
_VERSIONS_WITH_RETURNS = 100


class Stats:
    def __init__(self, state: LearnerState, under_way: Sequence[Transition]) -> None:
        self._state = state
        self._since, self._transitions = time.time(), 0
        self._ended = False
        self._episodes = Episodes()
        self._episodes.add(under_way)
        state.progress.activity.table_states = state.served.state_count

    def count_returns(self, transitions: Sequence[Transition]) -> list[float]:
        """Gives those of the episodes that the transitions end, but for the easy games'."""
        progress, version = self._state.progress, self._state.version
        progress.episodes += sum([step.terminated or step.truncated for step in transitions])
        if returns := self._episodes.add(transitions):
            progress.recent_returns = (progress.recent_returns + returns)[-_RECENT_EPISODES:]
            by_version = progress.returns_by_version
            by_version[version] = by_version.pop(version, Returns()).plus(returns)
            if len(by_version) > _VERSIONS_WITH_RETURNS:
                del by_version[next(iter(by_version))]
        return returns

    def saw(self, transitions: Sequence[Transition], returns: Sequence[float]) -> None:
        """Call after learning from them."""
        state, activity = self._state, self._state.progress.activity
        sample, values = transitions[-_SAMPLE:], state.served.values
        weight = min(1.0, len(transitions) / min(_MEMORY, state.progress.applied or 1))
        shares = Counter(
            {action: (1 - weight) * share for action, share in activity.action_shares.items()}
        )
        for step in sample:
            shares[step.action] += weight / len(sample)  # type: ignore[assignment]
        activity.action_shares = dict(shares.most_common(_MOST_ACTIONS))
        rewards = [abs(step.reward) for step in transitions]
        if (largest := max(rewards)) > abs(activity.largest_reward[0]):
            step = transitions[rewards.index(largest)]
            activity.largest_reward = step.reward, step.sender
            activity.rewarded = True
        if (count := state.served.state_count) is not None:
            new = max(0, count - (activity.table_states or 0)) / len(transitions)
            activity.new_state_share += weight * (min(new, 1) - activity.new_state_share)
            activity.table_states = count
        self._transitions += len(transitions)
        self._ended = self._ended or bool(returns)
        latest = state.progress.recent_returns[-_EPISODES:]
        played = fmean(latest) if self._ended and latest else None
        if (now := time.time()) - self._since < 1 and activity.points:
            if played is not None:  # in case nothing more comes, and this point stays the last
                activity.points[-1] = replace(activity.points[-1], mean_return=played)
            return
        with state.store.reading() as connection:
            lag = catalogue.get(connection, state.policy).head - state.revision
        with np.errstate(all="ignore"):
            top = float(np.max(values.q_values([step.state for step in sample]), axis=1).mean())
        rate = self._transitions / max(now - self._since, 1)
        point = Point(now, rate, lag, state.epsilon(), played, state.progress.td_error, top)
        activity.points = [*activity.points, point][-POINTS:]
        self._since, self._transitions, self._ended = now, 0, False

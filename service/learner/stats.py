"""Keeping the figures that the dashboard draws, and that its hints go by."""

import time
from collections import Counter
from collections.abc import Sequence, Set
from math import nan
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from ...models.guard.returns import Episodes
from ...models.transitions import Transition
from ..store import catalogue
from ..store.activity import LATEST_EPISODES, POINTS, RECENT_EPISODES, Point
from .clocks import ClockWatch
from .state import LearnerState

_SAMPLE = 64
# About how many transitions a share remembers.
_MEMORY = 1000
_MOST_ACTIONS = 50
# An episode should have ended after so many steps, or when so many of others' have passed it by.
# Some are quit, so it takes several of the latter to tell.
_LONG, _ABANDONED = 1000, 5


class Stats:
    def __init__(self, state: LearnerState, under_way: Sequence[Transition]) -> None:
        self._state = state
        self._since, self._transitions = time.time(), 0
        self._ended = False
        self._episodes = Episodes()
        self._episodes.add(under_way)
        # Until the first ending: each episode's length, and `seen` at its latest step.
        self._unended: dict[tuple[str, str | None], tuple[int, int]] = {}
        self._clocks = ClockWatch(state.served.description.states)
        state.progress.activity.table_states = state.served.state_count

    def count_returns(
        self, transitions: Sequence[Transition], doubted: Set[str] = frozenset()
    ) -> None:
        """Those of the episodes that the transitions end, but for easy or doubted play."""
        progress = self._state.progress
        progress.episodes += sum([step.terminated or step.truncated for step in transitions])
        if doubted:  # an episode that has a reward of NaN gives no return
            transitions = [
                replace(t, reward=nan) if t.sender in doubted else t for t in transitions
            ]
        if returns := self._episodes.add(transitions):
            progress.recent_returns = (progress.recent_returns + returns)[-RECENT_EPISODES:]
            progress.unsaved_episodes += len(returns)
            if not (progress.guard and progress.guard.rewards_changed):
                progress.activity.trend.add(returns)
            self._ended = True

    def credit_proven_version(self) -> None:
        """With its baseline, unless that is being measured on values that have moved on."""
        state, guard = self._state, self._state.progress.guard
        if not (guard and guard.proven and guard.baseline.count) or guard.everything:
            return
        if state.serves_proven or not guard.measuring:
            known = guard.proven in state.progress.returns_by_version
            if state.serves_proven or not known:
                state.progress.credit(guard.proven, guard.baseline)

    def saw(self, transitions: Sequence[Transition]) -> None:
        """For those that are believed, after any learning from them."""
        if not transitions:
            return
        activity, sample = self._state.progress.activity, transitions[-_SAMPLE:]
        activity.seen += len(transitions)
        weight = min(1.0, len(transitions) / min(_MEMORY, activity.seen))
        shares = Counter(
            {action: (1 - weight) * share for action, share in activity.action_shares.items()}
        )
        for step in sample:
            shares[step.action] += weight / len(sample)  # type: ignore[assignment]
        activity.action_shares = dict(shares.most_common(_MOST_ACTIONS))
        if (count := self._state.served.state_count) is not None:
            new = max(0, count - (activity.table_states or 0)) / len(transitions)
            activity.new_state_share += weight * (min(new, 1) - activity.new_state_share)
            activity.table_states = count
        self._count_rewards(transitions)
        self._await_an_ending(transitions)
        for clock in self._clocks.verdicts(transitions):
            activity.clock = clock

    def _await_an_ending(self, transitions: Sequence[Transition]) -> None:
        progress, unended = self._state.progress, self._unended
        activity = progress.activity
        if progress.episodes or activity.endless:
            unended.clear()
            return
        for at, step in enumerate(transitions, activity.seen - len(transitions)):
            key = step.sender, step.episode
            unended[key] = unended.get(key, (0, 0))[0] + 1, at
        abandoned = sum([at < activity.seen - _LONG for _, at in unended.values()])
        activity.endless = abandoned >= _ABANDONED or max(unended.values())[0] >= _LONG

    def _count_rewards(self, transitions: Sequence[Transition]) -> None:
        activity, rewards = self._state.progress.activity, [step.reward for step in transitions]
        drought, after = activity.drought, 0
        if nonzero := len(rewards) - rewards.count(0):
            highest = max(rewards)
            if abs(largest := max(highest, min(rewards), key=abs)) > abs(
                activity.largest_reward[0]
            ):
                activity.largest_reward = largest, transitions[rewards.index(largest)].sender
            drought.rewards += nonzero
            drought.gained |= highest > 0
            drought.transitions = drought.episodes = 0
            after = next(at for at in range(len(rewards), 0, -1) if rewards[at - 1])
        drought.transitions += len(rewards) - after
        drought.episodes += sum([one.terminated or one.truncated for one in transitions[after:]])

    def count_traffic(self, transitions: Sequence[Transition], learned: bool) -> None:
        """For all that came, whatever became of them."""
        state, activity = self._state, self._state.progress.activity
        self._transitions += len(transitions)
        latest = state.progress.recent_returns[-LATEST_EPISODES:]
        played = fmean(latest) if self._ended and latest else None
        if (now := time.time()) - self._since < 1 and activity.points:
            if played is not None:  # in case nothing more comes, and this point stays the last
                activity.points[-1] = replace(activity.points[-1], mean_return=played)
            return
        with state.store.reading() as connection:
            lag = catalogue.get(connection, state.policy).head - state.revision
        error = top = None
        if learned:
            with np.errstate(all="ignore"):
                values = state.served.values.q_values([one.state for one in transitions[-_SAMPLE:]])
                error, top = state.progress.td_error, float(np.max(values, axis=1).mean())
        rate = self._transitions / max(now - self._since, 1)
        point = Point(now, rate, lag, state.epsilon(), played, error, top)
        activity.points = [*activity.points, point][-POINTS:]
        self._since, self._transitions, self._ended = now, 0, False

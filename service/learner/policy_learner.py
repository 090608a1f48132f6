"""Learning one policy: consume the next part of its log, then commit values and position."""

import time
from collections.abc import Callable, Iterator
from itertools import takewhile

from ...models.exploration import place_on_schedule
from ...models.served_settings import SCHEDULE, differences, overrides_from, patched
from ..store import log
from ..store.database import Store
from ..store.entries import Command, Configure, Entry, Rebuild, Save, Serve, Try
from .choice import why_it_cannot_learn
from .guard import Guard
from .rebuild import rebuild
from .state import TURN_SECONDS, LearnerState
from .stats import Stats

SAVE_SECONDS = 900.0
# How far back the log is read for episodes that are under way.
_UNDER_WAY, _UNDER_WAY_BYTES = 20_000, 2**25
_PAST_THE_BOUND = (
    "values have grown as far as the rewards of training can explain, and may grow no further. If "
    "the new rewards are real, widen reward_range; if not, look at the senders, and rebuild"
)


class PolicyLearner:
    def __init__(self, store: Store, policy: int, lease: str) -> None:
        self.state = LearnerState(store, policy, lease)
        with store.reading() as connection:
            each = getattr(self.state.served.description.states, "bytes_each", 1)
            after = self.state.latest(min(_UNDER_WAY, _UNDER_WAY_BYTES // each))
            latest = self.state.consumed(connection, after)
        self._guard = Guard(self.state, latest)
        self._stats = Stats(self.state, latest)
        self._rebuilding: Iterator[bool] | None = None
        # Set once it should be made anew from the store.
        self.outdated = False

    @property
    def is_rebuilding(self) -> bool:
        return self._rebuilding is not None

    @property
    def has_work(self) -> bool:
        """Whether it can use time with no new transitions."""
        return self.state.learner.has_work and not self.state.learning.paused

    def take_turn(self) -> None:
        state = self.state
        if self._rebuilding is None:
            with state.store.reading() as connection:
                entries = log.read(connection, state.policy, state.revision)
            if not entries:
                if not self.has_work:
                    return
                self._learn(state.revision, lambda: state.learner.work(TURN_SECONDS))
            elif isinstance(command := entries[0].content, list):
                self._consume(list(takewhile(lambda one: isinstance(one.content, list), entries)))
            elif isinstance(command, Rebuild):
                self._rebuilding = rebuild(state, self._guard, command, entries[0].position)
            else:
                state.revision = entries[0].position
                self._obey(command)
        if self._rebuilding is not None:
            if next(self._rebuilding, False):
                return
            self._rebuilding = None
        self._guard.set_exploration()
        state.progress.busy = self.has_work
        state.publish()

    def pass_over(self, error: str) -> None:
        """Gives up on the next entry, so that those behind it, a rollback perhaps, get through."""
        state = self.state
        with state.store.reading() as connection:
            entry = log.read(connection, state.policy, state.revision)[0]
        before, state.revision = state.revision, entry.position
        if isinstance(entry.content, list):
            self._skip(before, "learning from it failed")
        state.note("refused", f"revision {entry.position} was passed over: {error}")
        state.publish()

    def _consume(self, entries: list[Entry]) -> None:
        state, progress = self.state, self.state.progress
        batches = [entry.transitions() for entry in entries]
        transitions = [step for batch in batches for step in batch]
        before, state.revision = state.revision, entries[-1].position
        returns = self._stats.count_returns(transitions)
        times = [entry.time for entry, batch in zip(entries, batches, strict=True) for _ in batch]
        description = state.served.description
        paused = description.learning.paused
        if reason := "learning is paused" if paused else why_it_cannot_learn(description):
            if not (paused or reason in progress.skipped):
                state.note("refused", reason)
            self._skip(before, reason)
            if progress.trial and progress.trial.patient:  # an upload needs no learning to be tried
                self._guard.score_trial(self._guard.hear(transitions, times))
            return
        episodes = self._guard.hear(transitions, times)
        left_out = state.learner.left_out

        def learn() -> None:
            progress.td_error = state.learner.learn(transitions, TURN_SECONDS)

        if not self._learn(before, learn):
            return
        if left_out := state.learner.left_out - left_out:
            self._skip(before, "updates past the bound on values are left out", left_out)
        progress.applied += len(transitions) - left_out
        self._stats.saw(transitions, returns)
        self._guard.decide(episodes)
        if time.time() - progress.saved_time > SAVE_SECONDS:
            state.save_served("periodic")

    def _learn(self, before: int, learn: Callable[[], object]) -> bool:
        """Serves what comes of it. Returns False if the values diverged."""
        state, hits = self.state, self.state.learner.bound_hits
        try:
            learn()
            self._guard.serve(state.learner.servable())
        except ArithmeticError as error:
            if before < state.revision:
                self._skip(before, "the values diverged")
            self._guard.go_back("the candidate diverged")
            state.note("diverged", f"{error}, so learning went back to version {state.version}")
            return False
        noted = any(event.detail == _PAST_THE_BOUND for event in state.progress.events[-1:])
        if state.learner.bound_hits > hits and not noted:
            state.note("diverged", _PAST_THE_BOUND)
        return True

    def _skip(self, after: int, reason: str, count: int | None = None) -> None:
        """All since that revision, or only so many of them."""
        progress, revision = self.state.progress, self.state.revision
        progress.skipped[reason] = progress.skipped.get(reason, 0) + (count or revision - after)
        if count is None:
            self.state.passed_over(after)
        last = progress.last_skip
        first = last[0] if last and last[1:] == (after, reason) else after
        progress.last_skip = (first, revision, reason)

    def _obey(self, command: Command) -> None:
        state = self.state
        match command:
            case Serve(version, why):
                state.keep_what_was_learned()
                self._guard.replace_with(version, "served", why)
            case Try(version):
                self._guard.begin_trial(version)
                self.outdated = True  # a table's guard has not been following its episodes
            case Save():
                state.save_served("saved")
            case Configure(changes):
                self._configure(changes)

    def _configure(self, asked: dict[str, object]) -> None:
        state, progress = self.state, self.state.progress
        old, epsilon = state.learning, state.epsilon()
        new = patched(old, asked, epsilon)
        if not (changes := differences(old, new)):
            return
        progress.overrides = progress.overrides | overrides_from(old, new)
        state.configure(new)
        if "epsilon" in changes or (old.epsilon_decay, old.exploration) == ("constant", "epsilon"):
            progress.exploring_from = progress.applied
        elif changes.keys() & SCHEDULE:  # only a new epsilon asks for more random play
            explored = max(progress.explored, place_on_schedule(new, epsilon))
            progress.exploring_from = progress.applied - explored
        if old.paused and not new.paused:
            progress.started_at = state.revision  # what was skipped stays out of replay
        self._guard.settings_changed(epsilon)
        self.outdated = new.replay_size != old.replay_size
        state.note("configured", ", ".join(f"{name} = {value}" for name, value in changes.items()))

"""Learning one policy: consume the next part of its log, then commit values and position."""

import time
from collections.abc import Iterator
from itertools import takewhile

from ...models.exploration import place_on_schedule
from ...models.guard.returns import Episodes, Returns
from ...models.policy import is_frozen, with_learning
from ...models.served_settings import SCHEDULE, differences, overrides_from, patched
from ..store import log
from ..store.database import Store
from ..store.entries import Command, Configure, Entry, Rebuild, Save, Serve, Try
from .guard import Guard
from .rebuild import rebuild
from .state import LearnerState
from .stats import Stats
from .tables import LiveTable

# How long one policy's gradient steps may keep the others waiting.
TURN_SECONDS = 0.05
SAVE_SECONDS = 900.0
_RECENT_EPISODES = 100
_VERSIONS_WITH_RETURNS = 100
# How far back the log is read for episodes that are under way.
_UNDER_WAY, _UNDER_WAY_BYTES = 20_000, 2**25
_FROZEN = "the module is frozen, so it cannot learn"
_PAST_THE_BOUND = (
    "values have grown as far as the rewards of training can explain, and may grow no further. If "
    "the new rewards are real, widen reward_range; if not, look at the senders, and rebuild"
)


class PolicyLearner:
    def __init__(self, store: Store, policy: int, learner: str) -> None:
        self.course = LearnerState(store, policy, learner)
        with store.reading() as connection:
            each = getattr(self.course.live.policy.description.states, "bytes_each", 1)
            latest = self.course.consumed(connection, min(_UNDER_WAY, _UNDER_WAY_BYTES // each))
        self._episodes = Episodes()
        self._episodes.add(latest)
        self._judge = Guard(self.course, latest)
        self._watch = Stats(self.course)
        self._rebuilding: Iterator[bool] | None = None
        # Set once it should be made anew from the store.
        self.outdated = False

    @property
    def is_rebuilding(self) -> bool:
        return self._rebuilding is not None

    def take_turn(self) -> None:
        course = self.course
        if self._rebuilding is None:
            with course.store.reading() as connection:
                entries = log.read(connection, course.policy, course.revision)
            if not entries:
                return
            if isinstance(command := entries[0].content, list):
                self._consume(list(takewhile(lambda one: isinstance(one.content, list), entries)))
            elif isinstance(command, Rebuild):
                self._rebuilding = rebuild(course, command, entries[0].position)
            else:
                course.revision = entries[0].position
                self._obey(command)
        if self._rebuilding is not None:
            if next(self._rebuilding, False):
                return
            self._rebuilding = None
        course.publish()

    def pass_over(self, error: str) -> None:
        """Gives up on the next entry, so that those behind it, a rollback perhaps, get through."""
        course = self.course
        with course.store.reading() as connection:
            entry = log.read(connection, course.policy, course.revision)[0]
        before, course.revision = course.revision, entry.position
        if isinstance(entry.content, list):
            self._skip(before, "learning from it failed")
        course.note("refused", f"revision {entry.position} was passed over: {error}")
        course.publish()

    def _consume(self, entries: list[Entry]) -> None:
        course, progress = self.course, self.course.progress
        batches = [entry.transitions() for entry in entries]
        transitions = [step for batch in batches for step in batch]
        before, course.revision = course.revision, entries[-1].position
        self._count_returns(returns := self._episodes.add(transitions))
        times = [entry.time for entry, batch in zip(entries, batches, strict=True) for _ in batch]
        description = course.live.policy.description
        if description.learning.paused or is_frozen(description):
            self._skip(before, "learning is paused" if description.learning.paused else _FROZEN)
            if progress.trial and progress.trial.patient:  # an upload needs no learning to be tried
                self._judge.score_trial(self._judge.hear(transitions, times))
            return
        episodes = self._judge.hear(transitions, times)
        try:
            progress.td_error = course.live.learn(transitions, TURN_SECONDS)
        except ArithmeticError as error:
            self._skip(before, "the values diverged")
            course.start_from(course.version, "the candidate diverged", same_settings=True)
            course.note("diverged", f"{error}, so learning went back to version {course.version}")
            return
        left_out = course.live.left_out() if isinstance(course.live, LiveTable) else 0
        if left_out:
            if not any(event.detail == _PAST_THE_BOUND for event in progress.events[-1:]):
                course.note("diverged", _PAST_THE_BOUND)
            self._skip(before, "updates past the bound on values are left out", left_out)
        progress.applied += len(transitions) - left_out
        self._watch.saw(transitions, returns)
        self._judge.decide(episodes)
        if time.time() - progress.saved_time > SAVE_SECONDS:
            course.save_served("periodic")

    def _skip(self, after: int, reason: str, count: int | None = None) -> None:
        """All since that revision, or only so many of them."""
        progress, revision = self.course.progress, self.course.revision
        progress.skipped[reason] = progress.skipped.get(reason, 0) + (count or revision - after)
        last = progress.last_skip
        first = last[0] if last and last[1:] == (after, reason) else after
        progress.last_skip = (first, revision, reason)

    def _count_returns(self, returns: list[float]) -> None:
        if not returns:
            return
        progress, version = self.course.progress, self.course.version
        progress.episodes += len(returns)
        progress.recent_returns = (progress.recent_returns + returns)[-_RECENT_EPISODES:]
        by_version = progress.returns_by_version
        by_version[version] = by_version.pop(version, Returns()).plus(returns)
        if len(by_version) > _VERSIONS_WITH_RETURNS:
            del by_version[next(iter(by_version))]

    def _obey(self, command: Command) -> None:
        course = self.course
        match command:
            case Serve(version, why):
                course.keep_what_was_learned()
                course.replace_with(version, "served", why)
            case Try(version):
                self._judge.begin_trial(version)
                self.outdated = True  # a table's judge has not been following its episodes
            case Save():
                course.save_served("saved")
            case Configure(changes):
                self._configure(changes)

    def _configure(self, asked: dict[str, object]) -> None:
        course, progress = self.course, self.course.progress
        old, epsilon = course.live.policy.description.learning, course.epsilon()
        new = patched(old, asked, progress.explored)
        if not (changes := differences(old, new)):
            return
        progress.overrides = progress.overrides | overrides_from(old, new)
        course.live.configure(with_learning(course.live.policy, new))
        if "epsilon" in changes or old.epsilon_decay == "constant":
            progress.exploring_from = progress.applied
        elif changes.keys() & SCHEDULE:  # only a new epsilon asks for more random play
            explored = max(progress.explored, place_on_schedule(new, epsilon))
            progress.exploring_from = progress.applied - explored
        if (standing := progress.standing) and course.epsilon() != epsilon:
            # Returns under another ε cannot be compared with the old ones.
            standing.baseline, standing.recent, standing.began = Returns(), [], time.time()
        if old.paused and not new.paused:
            progress.started_at = course.revision  # what was skipped stays out of replay
        if new.paused and progress.trial and not progress.trial.patient:
            progress.trial = None
        # Only its own settings are worth the episodes and the replay that a new learner may lose.
        own = changes.keys() - {"paused", "reward_range", *SCHEDULE}
        self.outdated = bool(own) and not isinstance(course.live, LiveTable)
        course.note("configured", ", ".join(f"{name} = {value}" for name, value in changes.items()))

"""Learning one policy: consume the next part of its log, then commit values and position."""

import time
from collections.abc import Callable, Iterator
from itertools import takewhile

from ...models.errors import Invalid
from ...models.exploration import place_on_schedule
from ...models.policy import spaces_text
from ...models.served_settings import SCHEDULE, differences, overrides_from, patched
from ...models.spaces.growth import Spaces
from ...models.transitions import Transition
from ..scheduling import giving_way
from ..store import log
from ..store.activity import Trend
from ..store.database import Store
from ..store.entries import (
    AcceptRewards,
    Command,
    Configure,
    Entry,
    Grow,
    Rebuild,
    Save,
    Serve,
    Trust,
    Try,
)
from ..store.history import LATEST
from ..store.progress import SetAside
from ..wording import setting
from .choice import why_it_cannot_learn
from .guard import Guard
from .rebuild import rebuild
from .screening import SET_ASIDE, account, screened
from .state import TURN_SECONDS, LearnerState
from .stats import Stats

SAVE_SECONDS = 900.0
# With so many transitions in one turn, the learner needs its whole share of the core.
_BEHIND = 2000
_PAST_THE_BOUND = (
    "values have grown as far as the rewards of training can explain, and may grow no further. If "
    "the new rewards are real, widen reward_range; if not, roll back"
)


class PolicyLearner:
    def __init__(self, store: Store, policy: int, lease: str) -> None:
        self.state = LearnerState(store, policy, lease)
        lately = self.state.lately(self.state.served.description)
        latest = self.state.consumed(lately, self.state.revision)
        self._guard = Guard(self.state, latest)
        self._stats = Stats(self.state, latest)
        self._stats.credit_proven_version()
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
                self._rebuilding = self._rebuild(command, entries[0].position)
            else:
                state.revision = entries[0].position
                self._obey(command)
        if self._rebuilding is not None:
            if next(self._rebuilding, False):
                return
            self._rebuilding = None
        self._guard.set_exploration()
        self._stats.credit_proven_version()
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

    def _rebuild(self, command: Rebuild, position: int) -> Iterator[bool]:
        progress = self.state.progress
        yield from rebuild(self.state, self._guard, command, position)
        if progress.events[-1].kind == "rebuilt" and command.sender in progress.set_aside:
            progress.set_aside[command.sender].undone_at = position

    def _consume(self, entries: list[Entry]) -> None:
        state, progress, guard = self.state, self.state.progress, self._guard
        transitions = state.builds.widen([step for one in entries for step in one.transitions()])
        before, state.revision = state.revision, entries[-1].position
        barred, description = state.screen.barred, state.served.description
        believed = [t for t in transitions if t.sender not in barred] if barred else transitions
        paused = description.learning.paused
        if reason := "learning is paused" if paused else why_it_cannot_learn(description):
            if not (paused or reason in progress.skipped):
                state.note("refused", reason)
            self._skip(before, reason)
            self._stats.count_returns(believed)
            self._stats.saw(believed)
            self._stats.count_traffic(transitions, learned=False)
            if progress.trial and progress.trial.patient:  # an upload needs no learning to be tried
                guard.hear(transitions, entries[0].time)
                guard.judge_trial()
            return
        guard.hear(transitions, entries[0].time)
        if guard.held.rewards_changed:
            self._skip(before, "the game's rewards have changed, and that has not been accepted")
            self._stats.count_returns(believed)
        elif not self._screen_and_learn(transitions, before, entries[-1].time):
            return
        self._stats.count_traffic(transitions, learned=not guard.held.rewards_changed)
        guard.decide()
        if time.time() - progress.saved_time > SAVE_SECONDS and not state.serves_proven:
            state.save_served("periodic")

    def _screen_and_learn(self, transitions: list[Transition], before: int, now: float) -> bool:
        """Returns False if the values diverged."""
        state, progress = self.state, self.state.progress
        result = screened(state.screen, state.learning, progress, transitions, now)
        doubted = {*state.screen.barred, *(+result.counts)}
        self._stats.count_returns(transitions, doubted)
        if result.barred:
            state.forget(self._taught_by(result.barred, before))
        for detail in account(progress, result, before, state.revision):
            state.note(SET_ASIDE, detail)
        admitted, left_out = result.admitted, state.learner.left_out

        def learn() -> None:
            if admitted:
                progress.td_error = state.learner.learn(admitted, TURN_SECONDS)

        if not self._learn(state.revision - len(admitted), learn):
            return False
        if left_out := state.learner.left_out - left_out:
            self._skip(before, "updates past the bound on values are left out", left_out)
        progress.applied += len(admitted) - left_out
        if progress.new_actions:
            progress.new_actions = progress.new_actions.after(step.action for step in admitted)
            if not progress.new_actions:
                self._guard.held.try_again_soon(progress.applied)
        self._stats.saw(admitted)
        return True

    def _taught_by(self, senders: list[str], until: int) -> list[Transition]:
        state = self.state
        since = min(state.progress.set_aside.get(one, SetAside()).since for one in senders)
        return state.consumed(max(state.latest(LATEST), since), until, {*senders})

    def _trust(self, sender: str, trusted: bool) -> None:
        state, progress = self.state, self.state.progress
        progress.trusted = progress.trusted | {sender} if trusted else progress.trusted - {sender}
        if trusted:
            whole, waiting = sender in state.screen.barred, state.screen.clear(sender)
            regained = self._taught_by([sender], state.revision) if whole else waiting
            if state.learning.paused or self._guard.held.rewards_changed:
                regained = []
            count = min(progress.set_aside.pop(sender, SetAside()).count, len(regained))
            self._learn(state.revision, lambda: state.learner.learn(regained, TURN_SECONDS))
            progress.skip(SET_ASIDE, -count)
            progress.applied += count
        state.needs_snapshot()
        state.note("trusted", f"{sender!r} is {'trusted' if trusted else 'screened again'}")

    def _learn(self, before: int, learn: Callable[[], object]) -> bool:
        """Serves what comes of it. Returns False if the values diverged."""
        state, hits = self.state, self.state.learner.bound_hits
        try:
            with giving_way(state.revision - before < _BEHIND):
                learn()
                self._guard.serve()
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
        progress.skip(reason, count or revision - after)
        if count is None:
            self.state.passed_over(after)
        last = progress.last_skip
        first = last[0] if last and last[1:] == (after, reason) else after
        progress.last_skip = (first, revision, reason)

    def _obey(self, command: Command) -> None:
        state = self.state
        match command:
            case Serve(version) | Try(version) if cause := self._why_it_cannot_serve(version):
                state.note("refused", f"version {version} cannot be served: {cause}")
            case Serve(version, why):
                state.keep_what_was_learned(state.revision - 1)
                self._guard.replace_with(version, "served", why)
            case Try(version):
                self._guard.begin_trial(version)
            case Save():
                state.save_served("saved")
            case Trust(sender, trusted):
                self._trust(sender, trusted)
            case Grow(spaces):
                self._grow(spaces)
            case AcceptRewards():
                self._guard.accept_rewards()
            case Configure(changes):
                self._configure(changes)

    def _why_it_cannot_serve(self, version: int) -> str | None:
        """It may have needed a growth that was refused, or be unable to grow itself."""
        try:
            self.state.load(version)
        except Invalid as error:
            return str(error)
        return None

    def _grow(self, spaces: Spaces) -> None:
        state, before = self.state, self.state.builds.now
        if before.cover(spaces):
            return
        if not spaces.cover(before):
            state.note("refused", "it had grown in another way meanwhile: ask again")
            return
        if not state.serves_proven and state.progress.applied > state.progress.saved_applied:
            state.save_served("saved")
        try:
            state.grow(spaces)
        except Invalid as error:
            state.note("refused", f"it cannot grow: {error}")
            return
        self.outdated = True
        self._guard.held.try_again_soon(state.progress.applied)
        state.note("grown", f"it is now {spaces_text(state.served.description)}")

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
        if state.epsilon() != epsilon:
            progress.activity.trend = Trend()
        if old.paused and not new.paused:
            progress.started_at = state.revision  # what was skipped stays out of replay
        self._guard.settings_changed(epsilon)
        self.outdated = new.replay_size != old.replay_size
        state.note("configured", ", ".join(setting(*change) for change in changes.items()))

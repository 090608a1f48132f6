"""Learning a policy again from a version, as if a sender had never been heard."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...models.errors import unknown_name
from ...models.growth import grown
from ...models.policy import Policy, spaces_of
from ...models.served_settings import patched, with_overrides
from ...models.spaces.builds import Builds
from ...models.transitions import Transition
from ..store import log, versions
from ..store.entries import Configure, Entry, Grow, Rebuild
from ..store.history import Undone, pages, senders_at, senders_lately, undone
from ..store.progress import IGNORE_ROLLBACKS, Progress
from ..wording import counted
from .choice import learner_for, reconfigured, why_it_cannot_learn
from .guard import Guard
from .screening import screen_for, screened
from .state import TURN_SECONDS, LearnerState

_PER_TURN = 1024
# Up to so many transitions, a network takes all of its gradient steps.
_THOROUGH = 50_000


def rebuild(state: LearnerState, guard: Guard, command: Rebuild, position: int) -> Iterator[bool]:
    """Yields now and then, so that other policies get their turns. It publishes nothing itself."""
    with state.store.reading() as connection:
        about = versions.about(connection, state.policy, command.version)
        # Whoever an earlier rebuild left out stays out.
        spans = undone(connection, state.policy, about.revision, position - 1)
    spans.append(Undone(command.sender, about.revision, position))
    guarded = about.origin != "blank" and guard.protects and not state.served.description.tabular
    senders: Counter[str] = Counter()
    try:
        start = state.progress.rebuild_start(command, about.revision)
        then = [one.spaces for one in state.progress.earlier if one.until > start.revision]
        policy = with_overrides(state.load(about.version, next(iter(then), None)), start.kept())
        again = _Relearner(policy, state.progress, guarded, position - start.revision <= _THOROUGH)
        for entries, pruned in pages(state.store, state.policy, start.revision, position - 1):
            if pruned:
                raise LookupError(f"the log up to revision {pruned} was pruned meanwhile")
            yield from again.relearn(entries, spans)
            for entry in entries:
                for sent in entry.messages():
                    senders[sent.sender] += len(sent.transitions)
        if not (left_out := senders[command.sender]):
            rolled_back = start.revision > about.revision
            earlier = (
                senders_lately(state.store, state.policy, start.revision) if rolled_back else ()
            )
            raise LookupError(_unheard(command.sender, senders, set(earlier)))
        yield from again.catch_up()
    except (LookupError, ArithmeticError) as error:
        state.revision = position
        state.note("refused", f"nothing was rebuilt: {error}")
        return
    state.revision = position
    why = f"it was rebuilt without the {counted(left_out, 'transition')} of {command.sender!r}"
    state.keep_what_was_learned(position - 1)
    probes = state.load(about.version).probes if guarded else b""
    version = state.save(replace(again.rebuilt, probes=probes), "rebuilt")
    guard.serve_rebuilt(version, again.learner, why)
    began_paused = policy.description.learning.paused
    state.progress.started_at = _last_pause(state, began_paused, start.revision, position)
    replaced = state.progress.replaced
    if replaced and replaced.revision > start.revision:  # it was ignored, so it no longer holds
        state.progress.replaced = start
    rest = ". It keeps close to the old version until what was relearned wins a trial" * guarded
    state.note("rebuilt", f"version {state.version} is served: {why}{rest}")


def _last_pause(state: LearnerState, paused: bool, after: int, until: int) -> int:
    """Where learning was last paused or resumed: from there on, the log belongs in replay."""
    with state.store.reading() as connection:
        commands = log.commands(connection, state.policy, after)
    for at, command in commands:
        changes = command.changes if isinstance(command, Configure) else {}
        if at < until and changes.get("paused", paused) != paused:
            after, paused = at, not paused
    return after


def _unheard(sender: str, heard: Iterable[str], before_rollback: set[str]) -> str:
    if sender in before_rollback:
        return (
            f"since the rollback, {sender!r} has sent nothing. To learn what came before it too, "
            f"{IGNORE_ROLLBACKS}"
        )
    named = sorted({*heard, *before_rollback} - {""})
    cause = unknown_name("sender", sender, named) if named else f"{sender!r} has sent nothing"
    return f"since that version, {cause}"


class _Relearner:
    def __init__(self, start: Policy, progress: Progress, guarded: bool, thorough: bool) -> None:
        """Unless `thorough`, it learns as it would from a crowd, and catches up only at the end."""
        self._progress, self._thorough, self._near = progress, thorough, start if guarded else None
        self._begin(start)

    def _begin(self, policy: Policy) -> None:
        spaces, progress = spaces_of(policy.description), self._progress
        self.learner, self.rebuilt = learner_for(policy), policy
        self.learner.stay_near(self._near and grown(self._near, spaces))
        self._builds = Builds(spaces, [e for e in progress.earlier if not e.spaces.cover(spaces)])
        self._screen = screen_for(policy.description, self._builds, progress)

    def relearn(self, entries: list[Entry], spans: list[Undone]) -> Iterator[bool]:
        batch: list[Transition] = []
        for entry in entries:
            description = self.learner.candidate().description
            skipped = description.learning.paused or self._progress.is_held_back(entry.position)
            if not (skipped or why_it_cannot_learn(description)):
                batch += self._builds.widen(entry.transitions(senders_at(spans, entry.position)))
            if isinstance(entry.content, Configure | Grow) or entry is entries[-1]:
                for start in range(0, len(batch), _PER_TURN):
                    some, learning = batch[start : start + _PER_TURN], description.learning
                    result = screened(self._screen, learning, self._progress, some, entry.time)
                    self.learner.learn(result.admitted, TURN_SECONDS)
                    self.rebuilt = self.learner.servable()
                    yield True
                    yield from self.catch_up() if self._thorough else ()
                batch = []
            if isinstance(entry.content, Configure):
                learning = patched(description.learning, entry.content.changes, 0)
                self.learner = reconfigured(self.learner, learning)
            # A growth that was refused left no earlier spaces.
            grew = any(one.until == entry.position for one in self._progress.earlier)
            if grew and isinstance(entry.content, Grow):
                yield from self.catch_up()
                self._begin(grown(self.learner.keepable(), entry.content.spaces))
                self.rebuilt = self.learner.servable()

    def catch_up(self) -> Iterator[bool]:
        while self.learner.has_work:
            self.learner.work(TURN_SECONDS)
            self.rebuilt = self.learner.servable()
            yield True

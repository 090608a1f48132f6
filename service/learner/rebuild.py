"""Learning a policy again from a version, as if a sender had never been heard."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from ...models.errors import unknown_name
from ...models.guard.returns import Returns
from ...models.guard.rule import first_guard_state
from ...models.hyperparameters import changed
from ...models.policy import Policy, is_frozen, with_learning
from ...models.served_settings import with_overrides
from ...models.transitions import Transition
from ..store import log, versions
from ..store.entries import Configure, Entry, Rebuild
from ..store.history import Undone, pages, senders_at, senders_lately, undone
from ..store.progress import IGNORE_ROLLBACKS
from .state import LearnerState
from .tables import LiveTable

if TYPE_CHECKING:
    from .networks import LiveNetwork

# A network takes all of its gradient steps here, so its turns must be short in transitions.
_PER_TURN = 1024


def rebuild(course: LearnerState, command: Rebuild, position: int) -> Iterator[bool]:
    """Yields now and then, so that other policies get their turns. It publishes nothing itself."""
    with course.store.reading() as connection:
        about = versions.about(connection, course.policy, command.version)
        # Whoever an earlier rebuild left out stays out.
        spans = undone(connection, course.policy, about.revision, position - 1)
    spans.append(Undone(command.sender, about.revision, position))
    guarded = about.origin != "blank" and _is_guarded(course)
    senders: Counter[str] = Counter()
    try:
        start = course.progress.rebuild_start(command, about.revision)
        policy = with_overrides(course.load(about.version), start.kept())
        live = _live(course, policy, guarded)
        for entries, pruned in pages(course.store, course.policy, start.revision, position - 1):
            if pruned:
                raise LookupError(f"the log up to revision {pruned} was pruned meanwhile")
            yield from _relearn(live, entries, spans)
            for entry in entries:
                for sent in entry.messages():
                    senders[sent.sender] += len(sent.transitions)
        if not (left_out := senders[command.sender]):
            rolled_back = start.revision > about.revision
            earlier = (
                senders_lately(course.store, course.policy, start.revision) if rolled_back else ()
            )
            raise LookupError(_unheard(command.sender, senders, set(earlier)))
    except (LookupError, ArithmeticError) as error:
        course.revision = position
        course.note("refused", f"nothing was rebuilt: {error}")
        return
    course.revision = position
    why = f"it was rebuilt without the {left_out:,} transitions of {command.sender!r}"
    _serve(course, live, replace(live.policy, probes=policy.probes if guarded else b""), why)
    began_paused = policy.description.learning.paused
    course.progress.started_at = _last_pause(course, began_paused, start.revision, position)
    replaced = course.progress.replaced
    if replaced and replaced.revision > start.revision:  # it was ignored, so it no longer holds
        course.progress.replaced = start
    rest = ". It keeps close to the old version until what was relearned wins a trial" * guarded
    course.note("rebuilt", f"version {course.version} is served: {why}{rest}")


def _last_pause(course: LearnerState, paused: bool, after: int, until: int) -> int:
    """Where learning was last paused or resumed: from there on, the log belongs in replay."""
    with course.store.reading() as connection:
        commands = log.commands(connection, course.policy, after)
    for at, command in commands:
        changes = command.changes if isinstance(command, Configure) else {}
        if at < until and changes.get("paused", paused) != paused:
            after, paused = at, not paused
    return after


def _is_guarded(course: LearnerState) -> bool:
    """Whether it is a network that has had something to protect."""
    standing, learning = course.progress.standing, course.live.policy.description.learning
    return bool(standing and standing.proven) and getattr(learning, "publish", "") != "always"


def _serve(
    course: LearnerState, live: "LiveTable | LiveNetwork", rebuilt: Policy, why: str
) -> None:
    standing = course.progress.standing
    course.keep_what_was_learned()
    course.start_from(course.save(rebuilt, "rebuilt"), why)
    if not (isinstance(live, LiveTable) or isinstance(course.live, LiveTable)):
        course.live.take_candidate(live)
        if standing and standing.proven is None:  # it started blank, and has proved nothing yet
            course.progress.standing = first_guard_state(course.version, "blank", Returns(), why, 0)
            course.progress.standing.began = time.time()
            course.live.stay_near(None)


def _unheard(sender: str, heard: Iterable[str], before_rollback: set[str]) -> str:
    if sender in before_rollback:
        return (
            f"since the rollback, {sender!r} has sent nothing. To learn what came before it too, "
            f"{IGNORE_ROLLBACKS}"
        )
    named = sorted({*heard, *before_rollback} - {""})
    cause = unknown_name("sender", sender, named) if named else f"{sender!r} has sent nothing"
    return f"since that version, {cause}"


def _live(course: LearnerState, start: Policy, guarded: bool) -> "LiveTable | LiveNetwork":
    if isinstance(course.live, LiveTable):
        return LiveTable(start, replaces=True)
    from .networks import LiveNetwork

    return LiveNetwork(start, start if guarded else None)


def _relearn(
    live: "LiveTable | LiveNetwork", entries: list[Entry], spans: list[Undone]
) -> Iterator[bool]:
    batch: list[Transition] = []
    for entry in entries:
        learning = live.policy.description.learning
        if not (learning.paused or is_frozen(live.policy.description)):
            batch += entry.transitions(senders_at(spans, entry.position))
        if isinstance(entry.content, Configure) or entry is entries[-1]:
            size = len(batch) + 1 if isinstance(live, LiveTable) else _PER_TURN
            for start in range(0, len(batch), size):
                live.learn(batch[start : start + size], math.inf)
                yield True
            batch = []
        if isinstance(entry.content, Configure):
            live.configure(with_learning(live.policy, changed(learning, entry.content.changes)))

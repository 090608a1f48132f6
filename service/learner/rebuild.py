"""Learning a policy again from a version, as if a sender had never been heard."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ...models.errors import unknown_name
from ...models.hyperparameters import changed
from ...models.policy import Policy, is_frozen, with_learning
from ...models.transitions import Transition
from ..store import log, versions
from ..store.entries import Configure, Entry, Rebuild
from ..store.pages import pages
from ..store.progress import IGNORE_ROLLBACKS
from .course import Course
from .tables import LiveTable

if TYPE_CHECKING:
    from .networks import LiveNetwork

# A network takes all of its gradient steps here, so its turns must be short in transitions.
_PER_TURN = 1024


def rebuild(course: Course, command: Rebuild, position: int) -> Iterator[bool]:
    """Yields now and then, so that other policies get their turns. It publishes nothing itself."""
    with course.store.reading() as connection:
        about = versions.about(connection, course.policy, command.version)
        # Whoever an earlier rebuild left out stays out, up to that point.
        banned = log.undone(connection, course.policy, about.revision, position)
    banned[command.sender] = position
    senders: Counter[str] = Counter()
    try:
        start = course.progress.rebuild_start(command, about.revision)
        policy = course.load(about.version)
        if start.paused is not None:
            policy = with_learning(
                policy, changed(policy.description.learning, {"paused": start.paused})
            )
        live = _live(course, policy, blank=about.origin == "blank")
        for entries, pruned in pages(course.store, course.policy, start.revision, position - 1):
            if pruned:
                raise LookupError(f"the log up to revision {pruned} was pruned meanwhile")
            yield from _relearn(live, entries, banned)
            for entry in entries:
                for sent in entry.messages():
                    senders[sent.sender] += len(sent.transitions)
        if not (left_out := senders[command.sender]):
            raise LookupError(_unheard(command.sender, senders, start.revision > about.revision))
    except (LookupError, ArithmeticError) as error:
        course.revision = position
        course.note("refused", f"nothing was rebuilt: {error}")
        return
    course.revision = position
    why = f"it was rebuilt without the {left_out:,} transitions of {command.sender!r}"
    course.keep_what_was_learned()
    course.start_from(course.save(live.policy, "rebuilt"), why)
    course.note("rebuilt", f"version {course.version} is served: {why}")


def _unheard(sender: str, heard: Iterable[str], rolled_back: bool) -> str:
    named = [name for name in heard if name]
    cause = unknown_name("sender", sender, named) if named else f"{sender!r} has sent nothing"
    if rolled_back:
        return f"since the rollback, {cause}. To learn what came before it too, {IGNORE_ROLLBACKS}"
    return f"since that version, {cause}"


def _live(course: Course, start: Policy, blank: bool) -> "LiveTable | LiveNetwork":
    if isinstance(course.live, LiveTable):
        return LiveTable(start, replaces=True)
    from .networks import LiveNetwork

    return LiveNetwork(start, None if blank else start)


def _relearn(
    live: "LiveTable | LiveNetwork", entries: list[Entry], banned: dict[str, int]
) -> Iterator[bool]:
    batch: list[Transition] = []
    for entry in entries:
        learning = live.policy.description.learning
        if not (learning.paused or is_frozen(live.policy.description)):
            batch += entry.transitions([name for name, at in banned.items() if entry.position < at])
        if isinstance(entry.content, Configure) or entry is entries[-1]:
            size = len(batch) + 1 if isinstance(live, LiveTable) else _PER_TURN
            for start in range(0, len(batch), size):
                live.learn(batch[start : start + size], math.inf)
                yield True
            batch = []
        if isinstance(entry.content, Configure):
            live.configure(with_learning(live.policy, changed(learning, entry.content.changes)))

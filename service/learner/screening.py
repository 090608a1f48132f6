"""Screening a policy's senders, and keeping the account of what was set aside."""

from collections.abc import Iterator, Sequence

from ...models.guard.screen import Screen, Screened
from ...models.hyperparameters import Learning
from ...models.policy import Description, trained_rewards
from ...models.spaces.builds import Builds
from ...models.transitions import Transition
from ..store.progress import Progress, SetAside

SET_ASIDE = "set aside"
_MOST_SENDERS, _MOST_NAMED = 100, 5


def screen_for(description: Description, builds: Builds, progress: Progress) -> Screen:
    replay_size, rewards = description.learning.replay_size, trained_rewards(description)
    return Screen(
        description.states, replay_size, rewards, progress.barred(), builds.latest_widening
    )


def screened(
    screen: Screen,
    learning: Learning,
    progress: Progress,
    transitions: Sequence[Transition],
    now: float,
) -> Screened:
    if learning.publish == "always":
        return Screened(transitions)
    return screen.admit(transitions, now, learning.quorum, progress.trusted)


def account(progress: Progress, result: Screened, after: int, revision: int) -> Iterator[str]:
    """For the transitions between those revisions. Yields the events that it makes."""
    known = progress.set_aside
    progress.skip(SET_ASIDE, result.counts.total())
    for sender in {*result.barred, *(name for name, count in result.counts.items() if count)}:
        aside = known[sender] = known.pop(sender, SetAside())
        aside.count = max(0, aside.count + result.counts[sender])
        if sender in result.causes:
            aside.why, aside.latest = result.causes[sender], (after, revision)
        if not (aside.count or aside.whole or sender in result.barred):
            del known[sender]
    for sender in result.barred:
        known[sender].whole = known[sender].named = True
    for sender in known.keys() & result.cleared:
        known[sender].whole, known[sender].since = False, revision
    waiting = [one for one in result.unconfirmed if one in known and not known[one].named]
    for sender in waiting:
        known[sender].named = True
    for senders, what in ((result.barred, "all"), (waiting, "some")):
        if senders:
            yield f"{what} transitions of {_named(senders)} are set aside: {known[senders[0]].why}"
    if result.cleared:
        yield f"others no longer contradict {_named(result.cleared)}, so learning from it goes on"
    # Those that are only partly set aside are forgotten first.
    for sender in sorted(known, key=lambda name: known[name].whole)[:-_MOST_SENDERS]:
        del known[sender]


def _named(senders: Sequence[str]) -> str:
    more = len(senders) - _MOST_NAMED
    return ", ".join(map(repr, senders[:_MOST_NAMED])) + f" and {more:,} more" * (more > 0)

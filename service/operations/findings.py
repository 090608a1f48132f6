"""What is wrong with a policy, in plain words, and what to do about it."""

import time
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple

from ...models.guard.rule import Mode
from ..serving.errors import Rejection
from ..store.activity import LATEST_EPISODES
from ..store.catalogue import Record
from ..wording import counted, figure
from .trend import direction_of

# Fewer transitions than these say too little.
_TRANSITIONS = 1000
# A run of zero rewards is strange once it is so many times the usual gap between rewards.
_GAPS = 20
# More random play than this explains low returns.
_HIGH_EPSILON = 0.1
_MOST_SENDERS = 3
# So many refusals are no slip of the hand. They are news for so long, or until a transition comes.
_REFUSALS, _REFUSAL_SECONDS = 3, 30

Remedy = Literal["accept", "undo", "trust", "resume", "versions", "senders", "settings", "refused"]


class Finding(NamedTuple):
    problem: str
    advice: str
    # What the dashboard offers for it, and whom that is about.
    remedies: tuple[Remedy, ...] = ()
    sender: str | None = None


def in_learning(record: Record, mode: Mode) -> Iterator[Finding]:
    """Why it may be learning nothing, or the wrong thing."""
    if mode != "proven version":
        yield from _large_reward(record)
    yield from _low_returns(record, mode)
    yield from _no_rewards(record)
    recent = record.progress.activity
    if recent.clock:
        yield Finding(
            f"There seems to be a clock or a running total in {recent.clock}: its old values "
            "never come back, so what is learned is never used again.",
            "Leave it out of the state.",
        )
    if recent.endless and not record.progress.episodes:
        yield Finding(
            "No episode has ever ended, so there are no returns to judge by.",
            "Send terminated: true with the last step of a game, or truncated: true when its time "
            "runs out.",
        )
    if recent.seen < _TRANSITIONS:
        return
    if recent.new_state_share > 0.8 and not recent.clock:
        yield Finding(
            "Nearly every state is new, and a table learns only from states that come back.",
            "Leave out what always changes, round positions more coarsely, or use a network.",
        )
    one_action = max(recent.action_shares.values(), default=0) > 0.995
    scheduled = record.description.learning.exploration == "epsilon"
    never_random = scheduled and not record.epsilon() and record.description.training is None
    if (one_action or never_random) and record.description.actions.count > 1:
        yield Finding(
            "Nothing explores, so better actions are never found.",
            "Play through /step, with no ε of 0 set, or pass epsilon to /act.",
            ("settings",),
        )


def _large_reward(record: Record) -> Iterator[Finding]:
    usual = (record.description.training or {}).get("largest_reward")
    reward, sender = record.progress.activity.largest_reward
    if isinstance(usual, float | int) and abs(reward) > 3 * usual > 0:
        yield Finding(
            f"{sender or 'A game'} sent a reward of {figure(reward)}, and training saw none beyond "
            f"±{figure(usual)}.",
            f"If that is a mistake, {'undo that sender' if sender else 'roll back'}.",
            ("undo",) if sender else ("versions",),
            sender or None,
        )


def _low_returns(record: Record, mode: Mode) -> Iterator[Finding]:
    progress, scored = record.progress, record.description.evaluation
    (direction, problem), episodes = direction_of(progress), progress.activity.trend.episodes
    low = direction == "worse"
    if scored and mode != "proven version" and episodes >= LATEST_EPISODES:
        lately, expected = fmean(progress.recent_returns[-episodes:]), scored.mean_return
        if lately < expected - max(scored.std_return, abs(expected) / 2):
            earn = f"Recent episodes earn {figure(lately)}, against {figure(expected)} in training."
            low, problem = True, earn
    if not low:
        return
    if "epsilon" in progress.overrides and (epsilon := record.epsilon()) > _HIGH_EPSILON:
        cause = f"With the ε that was set, {epsilon:.0%} of its actions are random."
        yield Finding(f"{problem} {cause}", "Lower ε once it has explored enough.", ("settings",))
    elif mode == "proven version" or record.description.learning.paused:
        cause = "The served values are held still, so look to the game or its players."
        yield Finding(f"{problem} {cause}", "See whether a sender stands out.", ("senders",))
    else:
        advice = "If the game has not changed, look for a sender that stands out, or roll back."
        yield Finding(problem, advice, ("senders", "versions"))


def _no_rewards(record: Record) -> Iterator[Finding]:
    recent, drought = record.progress.activity, record.progress.activity.drought
    if drought.episodes < LATEST_EPISODES and drought.transitions < _TRANSITIONS:
        return
    if not drought.rewards:
        yield Finding(
            "Every reward has been zero, so nothing tells a good action from a bad one.",
            "Reward what you want, such as +1 for a win and −1 for a loss.",
        )
        return
    gap = (recent.seen - drought.transitions) / drought.rewards
    # Where rewards are only occasional penalties, good play earns none.
    if drought.transitions > _GAPS * gap and (drought.gained or gap < 2):
        yield Finding(
            f"Every reward has been zero for the last {drought.transitions:,} steps, though they "
            "used to come often.",
            "If the game was updated, check that it still sends its rewards.",
        )


def held_back(record: Record) -> Iterator[Finding]:
    """What is being kept from the policy, until its operator says otherwise."""
    progress, learning = record.progress, record.description.learning
    if learning.paused:
        yield Finding(
            "Learning is paused: transitions are logged, and never learned.",
            "Resume it when you are ready.",
            ("resume",),
        )
    if learning.publish == "always":
        return
    if progress.guard and progress.guard.rewards_changed:
        yield Finding(
            "The game's rewards have changed in sign or size, so learning has stopped and version "
            f"{record.version} is served.",
            "If you meant that, accept the change. If not, mend the game, and learning goes on.",
            ("accept",),
        )
    named = [(name, one) for name, one in progress.set_aside.items() if name and one.is_open]
    named.sort(key=lambda pair: (not pair[1].whole, pair[0]))
    for sender, aside in named[:_MOST_SENDERS]:
        what = "Everything" if aside.whole else counted(aside.count, "transition")
        verb = "is" if aside.whole or aside.count == 1 else "are"
        yield Finding(
            f"{what} from {sender} {verb} set aside: {aside.why}.",
            f"Undo {sender} to take out all that it taught before, or trust it if it is honest.",
            ("undo", "trust"),
            sender,
        )
    if (more := len(named) - _MOST_SENDERS) > 0:
        problem = f"So is some or all from {counted(more, 'more sender')}."
        yield Finding(problem, "Look through the senders.", ("senders",))


def refused(record: Record, rejections: Sequence[Rejection]) -> Iterator[Finding]:
    """`rejections` are this policy's, newest first."""
    if len(rejections) < (_REFUSALS if record.stored else 1):
        return
    last, points = rejections[0], record.progress.activity.points
    fresh = [one for one in rejections if one.time > time.time() - _REFUSAL_SECONDS]
    unanswered = [one for one in rejections if not points or one.time > points[-1].time]
    if record.stored and max(len(fresh), len(unanswered)) < _REFUSALS:
        return
    what = "Messages are being refused" if record.stored else "No transition has been accepted yet"
    source = f", from {last.sender}," * bool(last.sender)
    yield Finding(
        f"{what}. The last message{source} was refused for this: {last.detail.rstrip('.')}"
        + "." * (not last.detail.endswith("?")),
        "Mend what the game sends.",
        ("refused",),
    )

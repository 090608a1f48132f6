"""In plain words: what is served and why, and why a policy may not be learning."""

from collections.abc import Iterator
from typing import Any

from ...models.guard.rule import GuardState, Mode
from ...models.guard.trials import SHARE, Trial
from ..store.catalogue import Record
from .findings import in_learning


def hints(record: Record) -> Iterator[str]:
    return (f"{one.problem} {one.advice}" for one in in_learning(record, mode_of(record)))


def serving_status(record: Record) -> dict[str, Any]:
    guard, trial, learning = _guard_of(record), record.progress.trial, record.description.learning
    mode, why = mode_of(record), guard.why
    if learning.publish == "always":
        why = 'publish is "always"'
    elif mode == "every update" and not guard.everything:
        why = "a table does as its only sender says"
    guarded = learning.publish != "always"
    return {
        "mode": mode,
        "why": why,
        "waiting_for": _waiting_for(record, guard),
        "proven_version": guard.proven,
        "baseline_return": guard.baseline.mean if guarded and guard.baseline.count else None,
        "rewards_changed": guard.rewards_changed and guarded,
        "set_aside": sorted(record.progress.barred()),
        "trial": trial and _trial(trial),
    }


def _guard_of(record: Record) -> GuardState:
    return record.progress.guard or GuardState()


def mode_of(record: Record) -> Mode:
    return _guard_of(record).mode(record.description.learning, record.description.tabular)


def _waiting_for(record: Record, guard: GuardState) -> str | None:
    trial, seen, learning = (
        record.progress.trial,
        record.progress.applied,
        record.description.learning,
    )
    quorum = guard.quorum(learning.quorum)
    if trial and (played := trial.challenger.count):
        return f"the verdict on version {trial.version}, which has played {played:,} episodes"
    if trial:
        return f"the trial of version {trial.version}, which needs whole, named episodes"
    if learning.paused:
        return "learning to be resumed: transitions are logged, but not learned"
    if learning.publish == "always":
        return None
    if guard.rewards_changed:
        return f"the game to be mended, or for `qloop accept-rewards {record.name}`"
    if record.description.tabular and quorum == 1:
        return None
    if 0 < len(guard.senders) < quorum:
        return f'{quorum} players to agree. If it is for one player only, set "quorum": 1'
    if not record.progress.episodes:
        return "episodes: none has been reported as ended, so nothing can be proven"
    if guard.voters < quorum:
        whose = f", from {quorum} senders" * (quorum > 1)
        return f"whole episodes in which the policy chose the actions{whose}"
    if guard.everything:
        return "its returns to rise and settle"
    if seen < guard.next_trial:
        return f"{guard.next_trial - seen:,} more transitions before the next trial"
    return "more episodes, each with an `episode` name, to hold a trial"


def _trial(trial: Trial) -> dict[str, Any]:
    sides = {"challenger": trial.challenger, "incumbent": trial.incumbent}
    figures = {
        side: {"episodes": returns.count, "mean_return": returns.mean if returns.count else None}
        for side, returns in sides.items()
    }
    return {"version": trial.version, "share": SHARE, **figures}

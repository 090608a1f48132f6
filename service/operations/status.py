"""In plain words: what is served and why, and why a policy may not be learning."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from ...models.guard.rule import GuardState, Mode
from ...models.guard.trials import SHARE, Trial
from ..store.catalogue import Record

# Fewer transitions or episodes than these say too little.
_TRANSITIONS, _EPISODES = 1000, 30


def hints(record: Record) -> Iterator[str]:
    progress, recent = record.progress, record.progress.activity
    usual = (record.description.training or {}).get("largest_reward")
    reward, sender = recent.largest_reward
    moves = mode_of(record) != "proven version"
    if moves and isinstance(usual, float | int) and abs(reward) > 3 * usual > 0:
        yield (
            f"{sender or 'A game'} sent a reward of {reward:g}, and training saw none beyond "
            f"±{usual:g}. If that is a mistake, roll back."
        )
    if progress.applied < _TRANSITIONS:
        return
    if not progress.episodes:
        yield (
            "No episode has ever ended. Send terminated: true with the last step of a game, or "
            "truncated: true when its time runs out. Until then there are no returns to judge by."
        )
    scored = record.description.evaluation
    if moves and scored and len(progress.recent_returns) >= _EPISODES:
        lately, expected = fmean(progress.recent_returns), scored.mean_return
        if lately < expected - max(scored.std_return, abs(expected) / 2):
            yield (
                f"Recent episodes earn {lately:.3g}, against {expected:.3g} in training. If the "
                "game has not changed, roll back."
            )
    if not recent.rewarded:
        yield (
            "Every reward has been zero, so nothing tells a good action from a bad one. Reward "
            "what you want, such as +1 for a win and −1 for a loss."
        )
    if recent.new_state_share > 0.8:
        yield (
            "Nearly every state is new, and a table learns only from states that come back. Leave "
            "out what always changes, such as a clock, round positions more coarsely, or use a "
            "network."
        )
    one_action = max(recent.action_shares.values(), default=0) > 0.995
    scheduled = record.description.learning.exploration == "epsilon"
    never_random = scheduled and not record.epsilon() and record.description.training is None
    if (one_action or never_random) and record.description.actions.count > 1:
        yield (
            "Nothing explores, so better actions are never found. Play through /step, with no ε "
            "of 0 set, or pass epsilon to /act."
        )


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

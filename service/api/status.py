"""What is being served, why, and what it is waiting for, in words."""

from typing import Any

from ...models.guard import Standing
from ...models.hyperparameters import Learning
from ...models.trials import SHARE, Trial


def serving_status(
    learning: Learning, standing: Standing | None, trial: Trial | None, episodes: int, seen: int
) -> dict[str, Any]:
    guarded = standing is not None and learning.publish != "always"
    if standing is None:
        mode, why = "every update", "an update to a table changes only its own state"
    elif not guarded:
        mode, why = "every update", 'publish is "always"'
    else:
        mode, why = "every update" if standing.everything else "small steps", standing.why
    baseline = standing.baseline if standing and guarded and standing.baseline.count else None
    return {
        "mode": mode,
        "why": why,
        "waiting_for": _waiting_for(learning, standing if guarded else None, trial, episodes, seen),
        "proven_version": standing.proven if standing else None,
        "baseline_return": baseline and baseline.mean,
        "trial": trial and _trial(trial),
    }


def _waiting_for(
    learning: Learning, standing: Standing | None, trial: Trial | None, episodes: int, seen: int
) -> str | None:
    if trial and (played := trial.challenger.count):
        return f"the verdict on version {trial.version}, which has played {played:,} episodes"
    if trial:
        return f"the trial of version {trial.version}, which needs whole, named episodes"
    if learning.paused:
        return "learning to be resumed: transitions are logged, but not learned"
    if standing is None:
        return None
    if not episodes:
        return "episodes: none has been reported as ended, so nothing can be proven"
    if not standing.recent:
        return "whole episodes in which the policy chose the actions"
    if standing.everything:
        return "its returns to rise and settle"
    if seen < standing.next_trial:
        return f"{standing.next_trial - seen:,} more transitions before the next trial"
    return "more episodes, each with an `episode` name, to hold a trial"


def _trial(trial: Trial) -> dict[str, Any]:
    sides = {"challenger": trial.challenger, "incumbent": trial.incumbent}
    figures = {
        side: {"episodes": returns.count, "mean_return": returns.mean if returns.count else None}
        for side, returns in sides.items()
    }
    return {"version": trial.version, "share": SHARE, **figures}

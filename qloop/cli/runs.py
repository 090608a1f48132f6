"""Carrying out a training run at the terminal: progress, Ctrl-C, and the outcome."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import click

from ..models.errors import Invalid
from ..models.files import save_policy
from ..models.policy import Policy
from ..training.evaluation import FULL_EPISODES
from ..training.loop import Outcome, Training
from ..training.plan import Plan, as_toml
from ..training.records import Measurement, RunFolder
from ..training.self_play.loop import FULL_GAMES, SelfPlayTraining
from .progress import interruptible, progress_bar
from .reports import results_text, returns_text, write_policy


def online(
    plan: Plan, out: Path, resume: bool, changed: Collection[str], init: Policy | None
) -> None:
    """`changed` names the settings in which a resumed run differs from what it was."""
    folder, note = RunFolder(out), ""

    def watch(ended: int, episodes: int, steps: int) -> None:
        show(training.steps, f"evaluating: {ended}/{episodes} episodes, {steps:,} steps")

    def report(measurement: Measurement) -> None:
        nonlocal note
        record(measurement)
        note = _standing(measurement) or note
        show(measurement.steps, f"{note} epsilon {measurement.epsilon:.2f}")

    kind = SelfPlayTraining if plan.self_play else Training
    training = kind(plan, folder.load_paused() if resume else None, watch, init)
    if training.spent() and (vain := sorted(set(changed) - {"evaluation_seconds"})):
        raise Invalid(
            f"has no effect, since the run is over after {training.steps:,} steps and "
            f"{training.episodes:,} episodes: allow it more to go on",
            vain[0],
        )
    with (
        interruptible() as interrupted,
        folder.recording(as_toml(plan), resume, plan.self_play is not None) as record,
        progress_bar(plan.environment.id, plan.run.steps, training.steps) as show,
    ):
        training.run(report, interrupted, keep=partial(write_policy, out=out))
        cut_short = interrupted() and not training.spent()
        show(training.steps, "evaluating")
        folder.save_paused(training.paused())
        outcome = training.outcome()
        save_policy(outcome.policy, out)

    if cut_short:
        ending = "Interrupted, with the best policy so far kept (--resume goes on),"
    elif outcome.solved:
        ending = f"Reached the target of {plan.run.target:g}"
    elif plan.run.target < float("inf"):
        ending = f"Stopped short of the target of {plan.run.target:g}"
    else:
        ending = "Finished"
    click.echo(f"{ending} after {training.steps:,} steps and {training.seconds:.1f} s.")
    verdict, complete = _verdict(outcome)
    click.echo(f"Wrote {out}: {verdict}.")
    if not complete:
        limit = f"evaluation_seconds={plan.run.evaluation_seconds}"
        cause = "was interrupted" if interrupted() else f"ran out of time ({limit})"
        click.echo(f"The evaluation {cause}. `qloop eval` plays for as long as it takes.")
    if outcome.chance is not None:
        click.echo(f"Random play: {returns_text(outcome.chance)}.")
    if outcome.trouble:
        click.echo(outcome.trouble, err=True)


def _standing(row: Measurement) -> str:
    """Empty unless the policy was evaluated for this row."""
    if row.evaluation_return is not None:
        return f"return {row.evaluation_return:.4g}"
    scores = {"random": row.score_against_random, "its last version": row.score_against_earlier}
    return " ".join(f"{one:.0%} against {who}," for who, one in scores.items() if one is not None)


def _verdict(outcome: Outcome) -> tuple[str, bool]:
    """How the kept policy did, and whether it played all that it was to play."""
    if (results := outcome.against_random) and results.games:
        return f"against random play, {results_text(results)}", results.games == FULL_GAMES
    if evaluation := outcome.policy.description.evaluation:
        return returns_text(evaluation), evaluation.episodes >= FULL_EPISODES
    return "no episode ended", False

"""Carrying out a training run at the terminal: progress, Ctrl-C, and the outcome."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import click

from ..models.errors import Invalid
from ..models.files import save_policy
from ..training.evaluation import FULL_EPISODES
from ..training.loop import Training
from ..training.plan import Plan, as_toml
from ..training.records import Measurement, RunFolder
from .progress import interruptible, progress_bar
from .reports import returns_text, write_policy


def online(plan: Plan, out: Path, resume: bool, changed: Collection[str]) -> None:
    """`changed` names the settings in which a resumed run differs from what it was."""
    folder, note = RunFolder(out), ""

    def watch(ended: int, episodes: int, steps: int) -> None:
        show(training.steps, f"evaluating: {ended}/{episodes} episodes, {steps:,} steps")

    def report(measurement: Measurement) -> None:
        nonlocal note
        record(measurement)
        if measurement.evaluation_return is not None:
            note = f"return {measurement.evaluation_return:.4g}"
        show(measurement.steps, f"{note} epsilon {measurement.epsilon:.2f}")

    training = Training(plan, folder.load_paused() if resume else None, watch)
    if training.spent() and (vain := sorted(set(changed) - {"evaluation_seconds"})):
        raise Invalid(
            f"has no effect, since the run is over after {training.steps:,} steps and "
            f"{training.episodes:,} episodes: allow it more to go on",
            vain[0],
        )
    with (
        interruptible() as interrupted,
        folder.recording(as_toml(plan), resume) as record,
        progress_bar(plan.environment.id, plan.run.steps) as show,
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
    evaluation = outcome.policy.description.evaluation
    click.echo(f"Wrote {out}: {returns_text(evaluation) if evaluation else 'no episode ended'}.")
    if not evaluation or evaluation.episodes < FULL_EPISODES:
        limit = f"evaluation_seconds={plan.run.evaluation_seconds}"
        cause = "was interrupted" if interrupted() else f"ran out of time ({limit})"
        click.echo(f"The evaluation {cause}. `qloop eval` plays for as long as it takes.")
    if outcome.chance is not None:
        click.echo(f"Random play: {returns_text(outcome.chance)}.")
    if outcome.trouble:
        click.echo(outcome.trouble, err=True)

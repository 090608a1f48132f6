"""Carrying out a training run at the terminal: progress, Ctrl-C, and the outcome."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

import click

from ..models.errors import Invalid
from ..models.files import load_policy, save_policy
from ..models.files.logs.reader import read_log
from ..models.policy import kind_of, spaces_text
from ..training.evaluation import FULL_EPISODES
from ..training.logged import description_for, leave_out, order_given, transitions_in, understood
from ..training.loop import Training
from ..training.offline import learn_from, settings_for
from ..training.plan import Plan, as_toml, explained, values_of
from ..training.records import Measurement, RunFolder
from ..training.unused import Reasons, Settings, refuse_unused, unused_offline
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


def offline(
    file: Path,
    columns: tuple[str, ...],
    init: Path | None,
    without: tuple[str, ...],
    kind: str,
    filed: Settings,
    typed: Settings,
    out: Path | None,
) -> None:
    """With no `out`, it prints the settings that it would train by."""
    tell = partial(click.echo, err=out is None)
    log, start = read_log(file, columns), load_policy(init) if init else None
    if start and kind_of(start.description) != kind:
        raise Invalid(f"it is a {kind_of(start.description)}, and --out is a {kind}", "--init")
    if left_out := leave_out(log, without):
        tell(f"Left out {left_out:,} transitions of senders that were named or undone.")
    actions = {**filed, **typed}.get("actions")
    filed, typed = ({k: v for k, v in one.items() if k != "actions"} for one in (filed, typed))
    description = start.description if start else description_for(log, kind, actions)
    order = order_given(actions, log, description.actions, "--init" if start else "the log")
    try:
        transitions = transitions_in(log, description, order)
    except Invalid as error:
        raise Invalid(str(error), str(file)) from None

    def resolve(chosen: Settings) -> tuple[Settings, Reasons]:
        settings = values_of(settings_for(transitions, description, start, chosen))
        followed = any(step.next_action is not None for step in transitions)
        return settings, unused_offline(settings, followed)

    refuse_unused(resolve, filed, typed)
    chosen, reached = {**filed, **typed}, 0.0
    tell(f"Read {len(transitions):,} transitions for {spaces_text(description)}.")
    if log.description and kind_of(log.description) == "table" != kind and not start:
        tell(
            "A table's states are taken as plain numbers. For a network that can replace one "
            "trained on the game, give that one as --init."
        )
    if log.description is None or columns:
        tell("\n".join(understood(log, transitions[0])))
    if log.pruned > 1:
        tell(f"The log had been pruned up to revision {log.pruned:,}.")
    if out is None:
        click.echo(explained(settings_for(transitions, description, start, chosen)), nl=False)
        return

    def progress(done: float) -> bool:
        nonlocal reached
        reached = done
        show(int(100 * done), "%")
        return not interrupted()

    with interruptible() as interrupted:
        with progress_bar(file.name, 100) as show:
            policy = learn_from(transitions, description, start, chosen, progress)
        write_policy(policy, out)
    if reached < 1:
        click.echo(f"Interrupted at {reached:.0%}, with what was learned so far kept.")
    click.echo(f"Wrote {out}. It has not been played: try `qloop eval`, or `qloop push --trial`.")

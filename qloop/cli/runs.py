"""Carrying out a training run at the terminal: progress, Ctrl-C, and the outcome."""

import signal
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid
from ..models.files import load_policy
from ..models.files.logs import read_log
from ..models.policy import kind_of, spaces_text
from ..training.logged import check_actions_agree, description_for, leave_out, transitions_in
from ..training.loop import Training
from ..training.offline import learn_from, settings_for
from ..training.plan import Plan, as_toml, explained
from ..training.records import Measurement, RunFolder
from .progress import progress_bar
from .reports import returns_text, write_policy


def online(plan: Plan, out: Path, resume: bool) -> None:
    folder, interrupted, note = RunFolder(out), [], ""
    training = Training(plan, folder.load_paused() if resume else None)

    def interrupt(number: int, _frame: object) -> None:
        interrupted.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one aborts

    def report(measurement: Measurement) -> None:
        nonlocal note
        record(measurement)
        if measurement.evaluation_return is not None:
            note = f"return {measurement.evaluation_return:.4g}"
        show(measurement.steps, f"{note} epsilon {measurement.epsilon:.2f}")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    with (
        folder.recording(as_toml(plan), resume) as record,
        progress_bar(plan.environment.id, plan.run.steps) as show,
    ):
        training.run(report, stop=lambda: bool(interrupted))
        show(training.steps, "evaluating")
        folder.save_paused(training.paused())
        outcome = training.outcome(hurried=bool(interrupted))
    write_policy(outcome.policy, out)

    if interrupted:
        ending = "Interrupted, with the best policy so far kept (--resume goes on),"
    elif outcome.solved:
        ending = f"Reached the target of {plan.run.target:g}"
    elif plan.run.target < float("inf"):
        ending = f"Stopped short of the target of {plan.run.target:g}"
    else:
        ending = "Finished"
    click.echo(f"{ending} after {training.steps:,} steps and {training.seconds:.1f} s.")
    assert outcome.policy.description.evaluation is not None
    click.echo(f"Wrote {out}: {returns_text(outcome.policy.description.evaluation)}.")
    if outcome.chance is not None:
        click.echo(f"Random play: {returns_text(outcome.chance)}.")
    if outcome.trouble:
        click.echo(outcome.trouble, err=True)


def offline(
    file: Path,
    init: Path | None,
    without: tuple[str, ...],
    kind: str,
    chosen: dict[str, Any],
    out: Path | None,
) -> None:
    """With no `out`, it prints the settings that it would train by."""
    tell = partial(click.echo, err=out is None)
    log, start = read_log(file), load_policy(init) if init else None
    if start and kind_of(start.description) != kind:
        raise Invalid(f"it is a {kind_of(start.description)}, and --out is a {kind}", "--init")
    if start:
        check_actions_agree(log, start.description)
    if left_out := leave_out(log, without):
        tell(f"Left out {left_out:,} transitions of senders that were named or undone.")
    actions = chosen.pop("actions", None)
    description = start.description if start else description_for(log, kind, actions)
    try:
        transitions = transitions_in(log, description)
    except Invalid as error:
        raise Invalid(str(error), str(file)) from None
    tell(f"Read {len(transitions):,} transitions for {spaces_text(description)}.")
    if log.description and kind_of(log.description) == "table" != kind and not start:
        tell(
            "A table's states are taken as plain numbers. For a network that can replace one "
            "trained on the game, give that one as --init."
        )
    if log.description is None and log.ignored:
        tell(f"Left out the fields {', '.join(sorted(log.ignored))}.")
    if log.pruned > 1:
        tell(f"The log had been pruned up to revision {log.pruned:,}.")
    if out is None:
        click.echo(explained(settings_for(transitions, description, start, chosen)), nl=False)
        return
    with progress_bar(file.name, 100) as show:
        policy = learn_from(
            transitions, description, start, chosen, lambda done: show(int(100 * done), "%")
        )
    write_policy(policy, out)
    click.echo(f"Wrote {out}. It has not been played: try `qloop eval`, or `qloop push --trial`.")

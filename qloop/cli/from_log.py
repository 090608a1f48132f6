"""What the commands do with `--from LOG`."""

from functools import partial
from pathlib import Path

import click

from ..models.errors import Invalid
from ..models.files import load_policy
from ..models.files.logs.reader import read_log
from ..models.policy import kind_of, spaces_text
from ..training.logged import description_for, leave_out, order_given, transitions_in, understood
from ..training.offline import learn_from, settings_for
from ..training.offline_settings import unused_offline
from ..training.plan import explained, values_of
from ..training.unused import Reasons, Settings, refuse_unused
from .progress import interruptible, progress_bar
from .reports import write_policy


def train(
    file: Path,
    columns: tuple[str, ...],
    init: Path | None,
    without: tuple[str, ...],
    imitate: bool,
    kind: str,
    filed: Settings,
    typed: Settings,
    out: Path | None,
) -> None:
    """With no `out`, it prints the settings that it would train by."""
    if imitate:
        raise Invalid("is not available yet", "--imitate")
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


def evaluate(
    file: Path,
    log_file: Path,
    columns: tuple[str, ...],
    without: tuple[str, ...],
    seed: int,
    as_json: bool,
) -> None:
    raise Invalid("is not available yet", "--from")

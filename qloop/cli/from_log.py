"""What the commands do with `--from LOG`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click
import msgspec

from ..models.errors import Invalid
from ..models.files import load_policy
from ..models.files.logs.reader import Log, read_log
from ..models.policy import kind_of, spaces_of, spaces_text
from ..models.transitions import Transition
from ..training.estimates import FEWEST_GAMES, ROUNDS, Estimate, estimate
from ..training.logged import description_for, leave_out, order_given, transitions_in, understood
from ..training.offline import learn_from, settings_for
from ..training.offline_settings import unused_offline
from ..training.plan import explained, values_of
from ..training.unused import Reasons, Settings, refuse_unused
from .progress import interruptible, progress_bar
from .reports import read_policy, returns_text, write_policy

Tell = Callable[[str], None]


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
    tell = partial(click.echo, err=out is None)
    log, start = _read(file, columns, without, imitate, tell), load_policy(init) if init else None
    if start and kind_of(start.description) != kind:
        raise Invalid(f"it is a {kind_of(start.description)}, and --out is a {kind}", "--init")
    if not (imitate or log.has_rewards):
        tell("The log has no rewards, so its players are imitated.")
    imitate = not log.has_rewards
    actions = {**filed, **typed}.get("actions")
    filed, typed = ({k: v for k, v in one.items() if k != "actions"} for one in (filed, typed))
    description = start.description if start else description_for(log, kind, actions)
    order = order_given(actions, log, description.actions, "--init" if start else "the log")
    with _blaming(file):
        transitions = transitions_in(log, description, order)

    def resolve(chosen: Settings) -> tuple[Settings, Reasons]:
        settings = values_of(settings_for(transitions, description, start, chosen, imitate))
        followed = any(step.next_action is not None for step in transitions)
        return settings, unused_offline(settings, followed, imitate)

    refuse_unused(resolve, filed, typed)
    chosen, reached = {**filed, **typed}, 0.0
    tell(f"Read {len(transitions):,} transitions for {spaces_text(description)}.")
    named = spaces_of(description).fields
    if log.description and kind_of(log.description) == "table" != kind and not (start or named):
        tell(
            "A table's states are taken as plain numbers. For a network that can replace one "
            "trained on the game, give that one as --init."
        )
    _explain(log, transitions, columns, tell)
    if not (imitate or any(step.reward for step in transitions)):
        tell("Every reward is 0. To play as the log's players did, add --imitate.")
    if out is None:
        click.echo(
            explained(settings_for(transitions, description, start, chosen, imitate)), nl=False
        )
        return

    def progress(done: float) -> bool:
        nonlocal reached
        reached = done
        show(int(100 * done), "%")
        return not interrupted()

    with interruptible() as interrupted:
        with progress_bar(file.name, 100) as show:
            policy = learn_from(transitions, description, start, chosen, progress, imitate)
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
    tell, policy = partial(click.echo, err=True), read_policy(file)
    log = _read(log_file, columns, without, False, tell)
    with _blaming(log_file):
        if not log.has_rewards:
            raise Invalid("it has no rewards, so it cannot show what a policy would earn")
        transitions = transitions_in(log, policy.description, None)
        _explain(log, transitions, columns, tell)
        with interruptible() as interrupted, progress_bar(log_file.name, ROUNDS) as show:

            def go_on(rounds: int) -> bool:
                show(rounds + 1, "rounds")
                return not interrupted()

            result = estimate(transitions, policy, seed, go_on)
    if interrupted():
        tell("Interrupted, so the interval is rougher than usual.")
    click.echo(json.dumps(msgspec.to_builtins(result)) if as_json else _estimate_text(result))


def _estimate_text(result: Estimate) -> str:
    lines = [f"The logged play: {returns_text(result.logged)}."]
    leaving = f"{1 - result.coverage:.0%} of its games come to a move that the log lacks"
    if result.logged.episodes < FEWEST_GAMES:
        lines.append(f"No estimate: that takes a log of at least {FEWEST_GAMES} whole games.")
    elif result.interval is None:
        lines.append(
            f"No estimate: the log does not cover this policy, since {leaving}. "
            "Log more varied play, or push it with --trial."
        )
    else:
        (low, high), logged = result.interval, result.logged
        margin = 2 * logged.std_return / logged.episodes**0.5
        verdict = "The log cannot tell it from the logged play."
        if low > logged.mean_return + margin or high < logged.mean_return - margin:
            side = "better" if low > logged.mean_return else "worse"
            verdict = f"That is {side} than the logged play."
        lines.append(
            f"This policy: estimated return {result.estimated_return:.4g}, "
            f"between {low:.4g} and {high:.4g}. {verdict}"
        )
        if result.coverage <= 0.99:
            lines.append(f"{leaving}. They may end worse than any logged game did.")
        if result.unfinished >= 0.05:
            lines.append(
                f"{result.unfinished:.0%} of its games last as long as the log's longest, and are "
                f"counted up to those {result.horizon:,} steps."
            )
    return "\n".join(lines)


def _read(
    file: Path, columns: tuple[str, ...], without: tuple[str, ...], imitate: bool, tell: Tell
) -> Log:
    log = read_log(file, columns, imitate)
    if left_out := leave_out(log, without):
        tell(f"Left out {left_out:,} transitions of senders that were named or undone.")
    return log


def _explain(log: Log, transitions: list[Transition], columns: tuple[str, ...], tell: Tell) -> None:
    if log.description is None or columns:
        tell("\n".join(understood(log, transitions[0])))
    for note in log.notes:
        tell(note)
    if log.pruned > 1:
        tell(f"The log had been pruned up to revision {log.pruned:,}.")


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(str(error), str(file)) from None

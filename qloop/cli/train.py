"""`qloop train`."""

import signal
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..models.errors import Invalid, unknown_name
from .evaluate import returns_text

if TYPE_CHECKING:
    from ..training.plan import Plan
    from ..training.records import Measurement

FILE = click.Path(dir_okay=False, path_type=Path)
_KINDS = {".json": "table", ".pt": "dqn"}
# A resumed run's learner was built with these.
_FIXED = ("hidden", "dueling", "layer_norm", "frames", "bins", "replay", "env")


@click.command()
@click.argument("env", required=False)
@click.option("--out", required=True, type=FILE, help="NAME.json for a Q-table, NAME.pt for a DQN.")
@click.option(
    "--algo",
    type=click.Choice(["q-learning", "sarsa", "dqn"]),
    help="By default, as --out implies.",
)
@click.option("--seed", type=click.IntRange(0), help="The same seed gives the same policy.")
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="The most environment steps to take; with --from, updates.",
)
@click.option("--config", type=FILE, help="A TOML file of settings.")
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="One setting; env.KEY=VALUE is an argument to the environment.",
)
@click.option("--show-config", is_flag=True, help="Print every setting with its meaning, and stop.")
@click.option("--resume", is_flag=True, help="Go on with the run that last wrote --out.")
@click.option(
    "--from", "log", type=FILE, help="Learn from this NDJSON or CSV of transitions, with no ENV."
)
@click.option(
    "--without", multiple=True, metavar="SENDER", help="With --from: leave this sender out."
)
@click.option("--init", type=FILE, help="With --from: the policy file to start from.")
def train(
    env: str | None,
    log: Path | None,
    init: Path | None,
    without: tuple[str, ...],
    out: Path,
    algo: str | None,
    config: Path | None,
    assignments: tuple[str, ...],
    show_config: bool,
    resume: bool,
    **budget: int | None,
) -> None:
    """Train a policy on ENV: a gymnasium id, GridWorld-v0, or your own as module:id.

    Ctrl-C keeps the best policy so far.
    """
    from ..training.plan import as_toml, plan_for
    from ..training.records import RunFolder, read_config

    chosen = _chosen(read_config(config) if config else {}, assignments)
    chosen |= {name: value for name, value in budget.items() if value is not None}
    kind = _kind(out, algo)
    if algo and kind == "table":
        chosen["algo"] = algo
    if log is not None and not (env or resume or show_config):
        _run_offline(log, init, without, kind, chosen, out)
        return
    if env is None or log or init or without:
        raise click.UsageError(
            "Give ENV, or give --from LOG with no ENV, --resume or --show-config."
        )
    if resume:
        folder = RunFolder(out)
        if not folder.settings.exists():
            raise Invalid(f"there is no run to resume in {folder.path}")
        before = read_config(folder.settings)
        for name in chosen.keys() & _FIXED:
            if chosen[name] != before.get(name):
                raise Invalid("cannot be changed when resuming", name)
        chosen = before | chosen
    plan = plan_for(env, kind, chosen)
    if show_config:
        click.echo(as_toml(plan), nl=False)
    else:
        _run(plan, out, resume)


def _kind(out: Path, algo: str | None) -> str:
    kind = _KINDS.get(out.suffix.lower())
    if kind is None:
        raise Invalid("expected a .json file for a Q-table, or a .pt file for a DQN", "--out")
    if algo and (algo == "dqn") != (kind == "dqn"):
        raise Invalid(f"{algo} is saved as {'.pt' if algo == 'dqn' else '.json'}", "--out")
    return kind


def _chosen(settings: dict[str, Any], assignments: tuple[str, ...]) -> dict[str, Any]:
    """Values are TOML, and anything else is text."""
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise Invalid(f"expected KEY=VALUE, got {assignment!r}", "--set")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = {"True": True, "False": False}.get(text, text)
        if name.startswith("env."):
            settings.setdefault("env", {})[name.removeprefix("env.")] = value
        else:
            settings[name] = value
    return settings


def _run(plan: "Plan", out: Path, resume: bool) -> None:
    from ..models.files import save_policy
    from ..training.loop import Training
    from ..training.plan import as_toml
    from ..training.records import RunFolder
    from .progress import progress_bar

    folder, interrupted, note = RunFolder(out), [], ""
    training = Training(plan, folder.load_paused() if resume else None)

    if out.exists() and not resume:
        click.echo(f"{out} exists, and will be replaced when the run ends.", err=True)

    def interrupt(number: int, _frame: object) -> None:
        interrupted.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one aborts

    def report(measurement: "Measurement") -> None:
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
    save_policy(outcome.policy, out)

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
    if outcome.trouble:
        click.echo(outcome.trouble, err=True)


def _run_offline(
    file: Path,
    init: Path | None,
    without: tuple[str, ...],
    kind: str,
    chosen: dict[str, Any],
    out: Path,
) -> None:
    from ..models.files import load_policy, save_policy
    from ..models.files.logs import read_log
    from ..models.policy import kind_of, spaces_text
    from ..training.logged import description_for, transitions_in
    from ..training.offline import learn_from
    from .progress import progress_bar

    log, start = read_log(file), load_policy(init) if init else None
    if start and kind_of(start.description) != kind:
        raise Invalid(f"it is a {kind_of(start.description)}, and --out is a {kind}", "--init")
    senders = {str(line["sender"]) for _, line in log.lines if "sender" in line}
    for name in set(without) - senders:
        raise Invalid(unknown_name("sender", name, senders), "--without")
    log.lines = [(place, line) for place, line in log.lines if line.get("sender") not in without]
    if not log.lines:
        raise Invalid("no transition is left", "--without")
    actions = chosen.pop("actions", None)
    description = start.description if start else description_for(log, kind, actions)
    try:
        transitions = transitions_in(log, description)
    except Invalid as error:
        raise Invalid(str(error), str(file)) from None
    click.echo(f"Read {len(transitions):,} transitions for {spaces_text(description)}.")
    if log.description is None and log.ignored:
        click.echo(f"Left out the fields {', '.join(sorted(log.ignored))}.")
    if log.pruned > 1:
        click.echo(f"The log had been pruned up to revision {log.pruned:,}.")
    with progress_bar(file.name, 100) as show:
        policy = learn_from(
            transitions, description, start, chosen, lambda done: show(int(100 * done), "%")
        )
    save_policy(policy, out)
    click.echo(f"Wrote {out}.")

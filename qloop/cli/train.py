"""`qloop train`: from its options to the run that they ask for."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ..models.errors import Invalid
from .options import FILE, columns_option, without_option
from .reports import read_policy

_ALGORITHMS = {"planning": "table", "q-learning": "table", "sarsa": "table", "dqn": "dqn"}
# A resumed run's learner was built with these.
_LAYERS = ("hidden", "dueling", "layer_norm", "convolutions")
_FIXED = (*_LAYERS, "frames", "bins", "replay", "negamax", "env")


@click.command()
@click.argument("env", required=False)
@click.option(
    "--out",
    required=True,
    type=FILE,
    help="NAME.json for a Q-table, NAME.pt or NAME.safetensors for a DQN.",
)
@click.option(
    "--algo",
    type=click.Choice(list(_ALGORITHMS)),
    help="By default planning for a table, q-learning for one with bins, and dqn for a network.",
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
@click.option("--resume", is_flag=True, help="Go on with the last run on ENV for this --out.")
@click.option(
    "--from", "log", type=FILE, help="Learn from this NDJSON or CSV of transitions, with no ENV."
)
@columns_option
@without_option
@click.option(
    "--imitate",
    is_flag=True,
    help="With --from: play as the log's players did, whatever they earned. "
    "A log with no rewards implies it.",
)
@click.option("--init", type=FILE, help="The policy file to start from.")
def train(
    env: str | None,
    log: Path | None,
    columns: tuple[str, ...],
    init: Path | None,
    without: tuple[str, ...],
    imitate: bool,
    out: Path,
    algo: str | None,
    config: Path | None,
    assignments: tuple[str, ...],
    show_config: bool,
    resume: bool,
    **budget: int | None,
) -> None:
    """Train a policy on ENV: a gymnasium id, GridWorld-v0, or your own as module:id.

    A PettingZoo id such as classic/connect_four_v3, or a module that has PettingZoo's env(), is
    learned by self-play. Ctrl-C keeps the best policy so far.
    """
    from ..training.initial_policy import check_kind
    from ..training.plan import TablePlan, as_toml, plan_for, settings_of
    from ..training.presets import as_it_ran
    from ..training.records import RunFolder, read_config
    from ..training.self_play.games import full_id
    from ..training.unused import Reasons, Settings, refuse_unused, unused_online
    from . import from_log, runs

    kind = _kind(out, algo, will_train=not show_config)
    filed = read_config(config) if config else {}
    typed = _typed(assignments, filed, {**budget, "algo": None if algo == "dqn" else algo})
    if log is not None and not (env or resume):
        from_log.train(
            log, columns, init, without, imitate, kind, filed, typed, None if show_config else out
        )
        return
    if env is None or log or columns or without or imitate:
        raise click.UsageError(
            "Give either ENV, or --from LOG. Only ENV goes with --resume, "
            "and only --from with --column, --imitate and --without."
        )
    env, start = full_id(env), read_policy(init) if init and not resume else None
    if start:
        check_kind(start, kind)
    before: dict[str, Any] = {}
    chosen = filed | typed
    if resume:
        folder = RunFolder(out)
        if not folder.settings.exists():
            raise Invalid(f"there is no run to resume in {folder.path}")
        before = as_it_ran(env, kind, read_config(folder.settings))
    changed = {name for name in chosen if resume and chosen[name] != before.get(name)}
    if resume and (before.get("algo") == "planning") != (
        chosen.get("algo", before.get("algo")) == "planning"
    ):
        raise Invalid("cannot be changed when resuming", "algo")
    for name in sorted(changed.intersection(_FIXED) & before.keys()):
        raise Invalid("cannot be changed when resuming", name)
    plan = plan_for(env, kind, _over(before, chosen), start)

    def resolve(some: Settings) -> tuple[Settings, Reasons]:
        asked = _over(before, some) | {"env": plan.environment.options}
        settings = settings_of(plan if some == chosen else plan_for(env, kind, asked, start))
        return settings, unused_online(settings, isinstance(plan, TablePlan) and plan.binned)

    refuse_unused(resolve, filed, typed)
    if show_config:
        click.echo(as_toml(plan), nl=False)
    else:
        runs.online(plan, out, resume, changed, start)


def _over(before: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """An `epsilon` or `alpha` that is given alone stays constant, in a resumed run too."""
    settings = before | dict(chosen)
    if [name for name in chosen if name.startswith("epsilon")] == ["epsilon"]:
        settings["epsilon_decay"] = "constant"
    if "exploration" not in chosen and any(name.startswith("epsilon") for name in chosen):
        settings.pop("exploration", None)
    if "alpha" in chosen and "alpha_final" not in chosen:
        settings.pop("alpha_final", None)
    return settings


def _kind(out: Path, algo: str | None, will_train: bool) -> str:
    """Refuses now what would otherwise fail only when the policy is saved."""
    from ..models.files import OWN_FORMATS, check_writable
    from ..models.networks.torch_support import require_torch

    if (kind := OWN_FORMATS.get(file_format := out.suffix.lower()[1:])) is None:
        raise Invalid(
            "expected a .json file for a Q-table, or a .pt or .safetensors file for a DQN", "--out"
        )
    if algo and _ALGORITHMS[algo] != kind:
        endings = (f".{name}" for name, its in OWN_FORMATS.items() if its == _ALGORITHMS[algo])
        raise Invalid(f"{algo} is saved as {' or '.join(endings)}", "--out")
    if will_train:
        if kind == "dqn":
            require_torch("learning a network")
        check_writable(kind, file_format)
    return kind


def _typed(
    assignments: tuple[str, ...], filed: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    """The settings on the command line. Values are TOML, and anything else is text."""
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise Invalid(f"expected KEY=VALUE, got {assignment!r}", "--set")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = {"True": True, "False": False}.get(text, text)
        if name.startswith("env."):
            arguments = settings.get("env", filed.get("env", {}))
            if isinstance(arguments, dict):  # anything else is refused with the other settings
                settings["env"] = arguments | {name.removeprefix("env."): value}
        else:
            settings[name] = value
    for name, value in options.items():
        if value is not None and settings.setdefault(name, value) != value:
            raise Invalid(f"has no effect, since --{name} is given too", f"--set {name}")
    return settings

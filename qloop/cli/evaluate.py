"""The commands that show how good a policy is: `eval`, `play` and `plot`."""

from pathlib import Path

import click
from click.core import ParameterSource

from ..models.errors import Invalid
from .options import (
    FILE,
    columns_option,
    episodes_option,
    json_option,
    seed_option,
    url_option,
    without_option,
)
from .reports import echo_returns


@click.command("eval")
@click.argument("file", type=FILE)
@click.option("--env", help="The environment, if not the one that the policy was trained on.")
@click.option(
    "--from", "log", type=FILE, help="Estimate from this log of transitions, with no environment."
)
@click.option(
    "--against",
    metavar="FILE|random",
    help="For a PettingZoo game: count wins, draws and losses against this, from every side.",
)
@click.option(
    "--opening",
    type=click.IntRange(0, 1000),
    show_default="a quarter of a random game, up to 4",
    help="With --against: how many random moves each game starts with.",
)
@columns_option
@without_option
@episodes_option
@seed_option
@json_option
def evaluate(
    file: Path,
    env: str | None,
    log: Path | None,
    against: str | None,
    opening: int | None,
    columns: tuple[str, ...],
    without: tuple[str, ...],
    episodes: int,
    seed: int,
    as_json: bool,
) -> None:
    """Measure the greedy returns of a policy file. Ctrl-C reports the episodes so far."""
    if log is not None:
        from . import from_log

        source = click.get_current_context().get_parameter_source("episodes")
        if env or against or opening is not None or source is not ParameterSource.DEFAULT:
            raise click.UsageError(
                "Nothing is played with --from: leave out --env and --episodes, "
                "--against and --opening."
            )
        from_log.evaluate(file, log, columns, without, seed, as_json)
        return
    if columns or without:
        raise click.UsageError("Only --from goes with --column and --without.")

    from . import on_environment

    on_environment.evaluate(file, env, against, opening, range(seed, seed + episodes), as_json)


@click.command()
@click.argument("policy")
@click.option("--env", help="The environment, if not the one that the policy was trained on.")
@url_option
@episodes_option
@click.option("--learn", is_flag=True, help="Explore, and send the transitions back.")
@click.option(
    "--players",
    type=click.IntRange(1, 1000),
    show_default="8",
    help="Episodes at once.",
)
@seed_option
@json_option
def play(
    policy: str,
    env: str | None,
    url: str,
    episodes: int,
    learn: bool,
    players: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Play an environment with a served POLICY, over the network."""
    from contextlib import suppress
    from statistics import fmean

    from .. import playing
    from ..models.spaces import Actions
    from ..remote import Forbidden, Remote
    from ..training.self_play.one_side import environment_or_game_for
    from ..training.spaces import with_actions
    from .progress import progress_bar

    if players and players > episodes:
        raise Invalid(
            f"{players} cannot all play in {episodes} episodes: raise --episodes", "--players"
        )
    remote = Remote(url, policy)
    try:
        served = remote.call("GET")
    except Forbidden:  # only an admin may read a policy's description
        environment = environment_or_game_for(env, None, {}, 1, "unknown")
        actions = playing.served_actions(remote, environment)
    else:
        trained_on = served["environment"], served["environment_options"]
        frames = served["states"].get("frames", 1)
        environment = environment_or_game_for(env, *trained_on, frames, served["kind"])
        actions = Actions.of(served["actions"])
    environment = with_actions(environment, actions)
    returns: list[float] = []
    with suppress(KeyboardInterrupt), progress_bar(environment.id, episodes) as show:
        for score in playing.play(
            remote, environment, range(seed, seed + episodes), learn, players or 8
        ):
            returns.append(score)
            show(len(returns), f"recent return {fmean(returns[-50:]):.4g}")
    echo_returns(returns, episodes, as_json, recent_return=fmean(returns[-50:] or [0]))


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option(
    "--out", type=FILE, help="A .png, .svg or .pdf file; by default the first file's name."
)
def plot(files: tuple[Path, ...], out: Path | None) -> None:
    """Draw the training runs that made these policy files, overlaid.

    A table on a grid also gets a heatmap of its values, with its actions as arrows.
    """
    from ..training import plots

    out = out or files[0].with_suffix(".png")
    plots.plot(files, out)
    click.echo(f"Wrote {out}.")

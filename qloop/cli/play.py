"""`qloop play`."""

import click

from ..models.errors import Invalid
from .options import episodes_option, json_option, seed_option, url_option
from .reports import echo_returns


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
    from ..training.environments import environment_for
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
        environment = environment_for(env, None, {}, 1, "unknown")
        actions = playing.served_actions(remote, environment)
    else:
        trained_on = served["environment"], served["environment_options"]
        frames = served["states"].get("frames", 1)
        environment = environment_for(env, *trained_on, frames, served["kind"])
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

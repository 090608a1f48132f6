"""`qloop play`."""

import click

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
    default=8,
    type=click.IntRange(1, 1000),
    show_default=True,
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
    players: int,
    seed: int,
    as_json: bool,
) -> None:
    """Play an environment with a served POLICY, over the network."""
    from statistics import fmean

    from .. import playing
    from ..models.spaces import Actions
    from ..remote import Forbidden, Remote
    from ..training.environments import environment_for
    from ..training.evaluation import summarise
    from ..training.spaces import check_actions
    from .progress import progress_bar

    remote = Remote(url, policy)
    try:
        served = remote.call("GET")
    except Forbidden:  # only an admin may read a policy's description
        environment = environment_for(env, None, {}, 1)
    else:
        trained_on = served["environment"], served["environment_options"]
        environment = environment_for(env, *trained_on, served["states"].get("frames", 1))
        check_actions(Actions.of(served["actions"]), environment)
    returns: list[float] = []
    with progress_bar(environment.id, episodes) as show:
        for score in playing.play(
            remote, environment, range(seed, seed + episodes), learn, players
        ):
            returns.append(score)
            show(len(returns), f"recent return {fmean(returns[-50:]):.4g}")
    echo_returns(summarise(returns), as_json, recent_return=fmean(returns[-50:]))

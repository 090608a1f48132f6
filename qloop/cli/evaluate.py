"""`qloop eval`."""

from pathlib import Path

import click

from .options import FILE, episodes_option, json_option, seed_option
from .reports import echo_returns, read_policy


@click.command("eval")
@click.argument("file", type=FILE)
@click.option("--env", help="The environment, if not the one that the policy was trained on.")
@episodes_option
@seed_option
@json_option
def evaluate(file: Path, env: str | None, episodes: int, seed: int, as_json: bool) -> None:
    """Measure the greedy returns of a policy file."""
    from ..training.environments import environment_for
    from ..training.evaluation import Evaluator, summarise
    from ..training.spaces import check_actions

    policy = read_policy(file)
    trained_on = policy.description.environment, policy.description.environment_options
    environment = environment_for(env, *trained_on, getattr(policy.description.states, "frames", 1))
    check_actions(policy.description.actions, environment)
    returns = Evaluator(environment).returns(policy, range(seed, seed + episodes))
    echo_returns(summarise(returns), as_json, environment=environment.id)

"""`qloop eval`."""

from pathlib import Path

import click

from .interrupts import interruptible
from .options import FILE, episodes_option, json_option, seed_option
from .reports import echo_returns, read_policy


@click.command("eval")
@click.argument("file", type=FILE)
@click.option("--env", help="The environment, if not the one that the policy was trained on.")
@episodes_option
@seed_option
@json_option
def evaluate(file: Path, env: str | None, episodes: int, seed: int, as_json: bool) -> None:
    """Measure the greedy returns of a policy file. Ctrl-C reports the episodes so far."""
    from ..models.policy import kind_of
    from ..training.environments import environment_for
    from ..training.evaluation import Evaluator
    from ..training.spaces import with_actions
    from .progress import progress_bar

    policy = read_policy(file)
    trained_on = policy.description.environment, policy.description.environment_options
    frames = getattr(policy.description.states, "frames", 1)
    environment = environment_for(env, *trained_on, frames, kind_of(policy.description))
    environment = with_actions(environment, policy.description.actions)
    with interruptible() as interrupted, progress_bar(environment.id, episodes) as show:
        evaluator = Evaluator(
            environment,
            watch=lambda ended, _, steps: show(ended, f"episodes, {steps:,} steps"),
            stop=interrupted,
        )
        returns = evaluator.returns(policy, range(seed, seed + episodes))
        show(len(returns), "episodes")
    echo_returns(returns, episodes, as_json, environment=environment.id)

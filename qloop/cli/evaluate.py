"""`qloop eval`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..models.files.foreign import Reading
    from ..models.policy import Evaluation, Policy

episodes_option = click.option(
    "--episodes", default=100, type=click.IntRange(1), show_default=True, help="How many to play."
)
seed_option = click.option(
    "--seed", default=0, type=click.IntRange(0), show_default=True, help="The first episode's seed."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def read_policy(file: Path, reading: "Reading | None" = None) -> "Policy":
    """Says how a file that qloop did not write was understood."""
    from ..models.files import load_policy, read_note

    policy = load_policy(file, reading)
    if note := read_note(policy):
        click.echo(f"Read {file}: {note}.", err=True)
    return policy


def returns_text(evaluation: "Evaluation") -> str:
    return (
        f"mean return {evaluation.mean_return:.4g} (standard deviation "
        f"{evaluation.std_return:.3g}) over {evaluation.episodes:,} episodes"
    )


def echo_returns(evaluation: "Evaluation", as_json: bool, **more: Any) -> None:
    import msgspec

    figures = msgspec.structs.asdict(evaluation) | more
    click.echo(json.dumps(figures) if as_json else returns_text(evaluation))


@click.command("eval")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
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

"""`qloop train`."""

from pathlib import Path

import click

from ..models.errors import Invalid


@click.command()
@click.argument("env")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .json file for a Q-table, or a .pt file for a DQN.",
)
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True)
@click.option("--steps", type=click.IntRange(1), help="The most environment steps to take.")
def train(env: str, out: Path, seed: int, steps: int | None) -> None:
    """Train a policy on the gymnasium environment ENV."""
    from ..models.files import SUFFIXES, save_policy
    from ..training import loop
    from ..training.environments import Environment
    from ..training.plan import plan_for
    from .progress import progress_bar

    if out.suffix.lower() not in SUFFIXES:
        raise Invalid("expected a .json file for a Q-table, or a .pt file for a DQN", "--out")
    plan = plan_for(Environment(env), out.suffix.lower() == ".json", steps, seed)
    with progress_bar(env, plan.steps) as show:
        policy = loop.train(plan, lambda done, score: show(done, f"return {score:.4g}"))
    save_policy(policy, out)
    assert policy.description.evaluation is not None
    click.echo(f"Wrote {out}: mean return {policy.description.evaluation.mean_return:.4g}")

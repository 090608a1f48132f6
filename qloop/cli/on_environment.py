"""`qloop eval` on an environment: a policy file's returns, or its results against an opponent."""

import json
from dataclasses import asdict
from pathlib import Path

import click

from ..models.errors import Invalid
from ..models.policy import Policy, kind_of
from ..training.environments import Environment
from ..training.evaluation import Evaluator
from ..training.initial_policy import environment_fitted_to
from ..training.self_play import results as matches
from ..training.self_play.one_side import (
    GameEnvironment,
    Player,
    environment_or_game_for,
    greedy_player,
)
from ..training.self_play.survey import usual_opening
from ..training.spaces import with_actions
from .progress import interruptible, progress_bar
from .reports import echo_returns, note_if_interrupted, read_policy, results_text


def evaluate(
    file: Path,
    env: str | None,
    against: str | None,
    opening: int | None,
    seeds: range,
    as_json: bool,
) -> None:
    """A game is played against random moves, unless another opponent is named."""
    policy = read_policy(file)
    trained_on = policy.description.environment, policy.description.environment_options
    frames = getattr(policy.description.states, "frames", 1)
    unfitted = environment_or_game_for(env, *trained_on, frames, kind_of(policy.description))
    environment = with_actions(unfitted, policy.description.actions)
    if not isinstance(environment, GameEnvironment):
        if against or opening is not None:
            raise Invalid(
                f"{environment.id} has one player: name a PettingZoo game with --env",
                "--against" if against else "--opening",
            )
        returns = _returns(policy, environment, seeds)
        echo_returns(returns, len(seeds), as_json, environment=environment.id)
        return
    against = against or "random"
    opponent = None if against == "random" else _opponent(Path(against), unfitted, environment)
    opening = usual_opening(environment) if opening is None else opening
    returns = _returns(policy, matches.against(environment, opponent, opening), seeds)
    note_if_interrupted(len(returns), len(seeds))
    results = matches.Results.of(returns)
    figures = {"games": results.games, "score": results.score, "interval": results.interval}
    setting = {"against": against, "opening": opening, "environment": environment.id}
    text = (
        f"Against {against}, after {opening} random move{'s' * (opening != 1)}, "
        f"{file} {results_text(results)}."
    )
    click.echo(json.dumps(asdict(results) | figures | setting) if as_json else text)


def _opponent(file: Path, game: Environment, as_played: Environment) -> Player:
    opponent = read_policy(file)
    try:
        fitted = environment_fitted_to(opponent, game)
    except Invalid as error:
        raise Invalid(str(error), "--against") from None
    if fitted.action_places != as_played.action_places:
        raise Invalid("the two policies list their actions in different orders", "--against")
    if (trained_on := opponent.description.environment) not in (None, game.id):
        click.echo(f"{file} was trained on {trained_on}, not {game.id}.", err=True)
    return greedy_player(opponent)


def _returns(policy: Policy, environment: Environment, seeds: range) -> list[float]:
    with interruptible() as interrupted, progress_bar(environment.id, len(seeds)) as show:
        evaluator = Evaluator(
            environment,
            watch=lambda ended, _, steps: show(ended, f"episodes, {steps:,} steps"),
            stop=interrupted,
        )
        returns = evaluator.returns(policy, seeds)
        show(len(returns), "episodes")
    return returns

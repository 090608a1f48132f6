"""The games of `one_player`, with the service's learner but no service, so that long runs fit.

python -m benchmarks.few_transitions [GAME…] [--seeds 1,2,3] [--times 10] [--textbook | --sb3]
"""

import json
import math
import subprocess
from random import Random
from statistics import fmean, median
from typing import Any

import click
import numpy as np

from qloop.models.exploration import chances, choose, epsilon_at, greedy
from qloop.models.transitions import Transition
from qloop.service.api.admin_schemas import blank_policy
from qloop.service.learner.choice import learner_for
from qloop.training.environments import Environment, Game
from qloop.training.evaluation import Evaluator

from . import blackjack
from .one_player import TASKS, Task, blank
from .peers import one_thread, python_with

# The greedy policy is judged 20 times in a game's usual steps, until it first earns this.
GOALS = {"taxi": 6, "lake": 0.68, "lake8": 0.6, "pole": 450, "acrobot": -120, "car": -130}
JUDGED_ON = range(10**6, 10**6 + 30)


def _batch_size(task: Task, textbook: bool, step: int) -> int:
    """Solving after every step would take hours, so a planning table lags more and more."""
    if task.kind == "dqn":
        return 8
    return 1 if textbook else max(8, step // 500)


def play(task: Task, goal: float | None, steps: int, seed: int, textbook: bool) -> list[float]:
    """The mean return of the last quarter, and the steps until the goal was reached."""
    environment = Environment(task.env, task.options)
    learner, random = learner_for(blank_policy(blank(task, textbook))), Random(seed)
    description, evaluator = learner.candidate().description, Evaluator(environment)
    read = description.states.read
    game = Game(environment.make(), lambda one: read(np.asarray(one).tolist()))
    game.reset(seed)
    returns, batch, action, reached = [], [], None, math.inf
    uncertainty = learner.uncertainty()
    for step in range(1, steps + 1):
        state, values = game.state, learner.candidate().values
        if textbook:
            epsilon = epsilon_at(description.learning, step)
            action = choose(values.q_values([state])[0], None, epsilon, random)
        else:
            (row,) = getattr(values, "preferences", values.q_values)([state])
            (action,) = random.choices(range(len(row)), chances(row, None, uncertainty, action))
        reward, terminated, truncated = game.step(action)
        batch.append(Transition(state, action, reward, game.state, terminated, truncated))
        if terminated or truncated:
            returns += [game.score] * (step >= 0.75 * steps)
            game.reset()
            action = None
        if len(batch) >= _batch_size(task, textbook, step):
            learner.learn(batch)
            batch, uncertainty = [], learner.uncertainty()
        if goal is not None and step < reached and not step % (task.steps // 20):
            earned = fmean(evaluator.returns(learner.candidate(), JUDGED_ON))
            reached = step if earned >= goal else reached
    if task.env == "Blackjack-v1":
        q_values: Any = learner.candidate().values.q_values
        returns = [blackjack.value(lambda state: greedy(q_values([read(list(state))])[0]))]
    return [fmean(returns or [game.score]), reached]


def with_sb3(task: Task, goal: float, seed: int) -> list[float]:
    arguments = [task.env, seed, goal, task.steps // 20]
    command = [python_with("training"), "-m", "benchmarks.peers.first_reach", *map(str, arguments)]
    return [math.nan, float(subprocess.check_output(command, env=one_thread()))]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([n for n in TASKS if not TASKS[n].change]))
@click.option("--seeds", default="101,102,103,104,105")
@click.option("--times", default=1.0, help="Play so many times as long.")
@click.option("--textbook", is_flag=True, help="Learn and explore by the textbook's settings.")
@click.option("--sb3", is_flag=True, help="Stable-Baselines3, for pole, acrobot and car.")
def main(names: tuple[str, ...], seeds: str, times: float, textbook: bool, sb3: bool) -> None:
    print("| Game | Steps | Median return | Each seed | Median steps to the goal | Each seed |")
    for name in names or GOALS:
        task, goal, steps = TASKS[name], GOALS.get(name), int(times * TASKS[name].steps)
        runs = [
            with_sb3(task, GOALS[name], seed) if sb3 else play(task, goal, steps, seed, textbook)
            for seed in json.loads(f"[{seeds}]")
        ]
        cells = [
            f"{median(some):.6g} | {', '.join(f'{one:.6g}' for one in sorted(some))}"
            for some in np.round(runs, 4).T
        ]
        print(f"| {name} | {steps:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

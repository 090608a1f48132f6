"""What one player sees of a policy that learns from them alone, through the real service.

python -m benchmarks.one_player [GAME…] [--seeds 1,2,3] [--times 10] [--textbook]

The seeds of a game play at once, each with a policy of its own, and share one learner.
"""

import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from typing import Any

import click
import numpy as np
import orjson

from qloop.training.environments import Environment, Game
from tests.services import Service, qloop, until

from . import blackjack, games  # noqa: F401

# The textbook's settings, which were the defaults of release 0.3.0.
TEXTBOOK = {
    "table": {"alpha": 0.2},
    "dqn": {
        "epsilon_floor": 0.05,
        "learning_rate": 2e-3,
        "batch_size": 128,
        "updates_per_transition": 0.125,
    },
}


def add_a_wall(env: Any) -> None:
    """Between Taxi's third and fourth columns, in the only row that has none."""
    taxi = env.unwrapped
    for state in range(500):
        row, column, _, _ = taxi.decode(state)
        if row == 2 and column in (2, 3):
            taxi.P[state][column] = [(1.0, state, -1, False)]  # east is 2, and west is 3


def grow_the_pole(env: Any) -> None:
    env.unwrapped.length = 2.0
    env.unwrapped.polemass_length = env.unwrapped.masspole * 2.0


@dataclass(frozen=True)
class Task:
    env: str
    kind: str
    steps: int
    options: dict[str, Any] = field(default_factory=dict)
    # The policy is trained on the game as it was before this change.
    change: Callable[[Any], None] | None = None


TABLE = {"table": True}
TASKS = {
    "walker": Task("Walker-v0", "table", 330),
    "cliff": Task("CliffWalking-v1", "table", 2_000),
    "taxi": Task("Taxi-v4", "table", 10_000),
    "lake": Task("FrozenLake-v1", "table", 10_000),
    "lake8": Task("FrozenLake8x8-v1", "table", 20_000),
    "snake-table": Task("Snake-v0", "table", 20_000, TABLE),
    "flappy-table": Task("Flappy-v0", "table", 20_000, TABLE),
    "wall": Task("Taxi-v4", "table", 5_000, change=add_a_wall),
    "blackjack": Task("Blackjack-v1", "table", 200_000),
    "pole": Task("CartPole-v1", "dqn", 10_000),
    "acrobot": Task("Acrobot-v1", "dqn", 15_000),
    "car": Task("MountainCar-v0", "dqn", 20_000),
    "snake": Task("Snake-v0", "dqn", 5_000),
    "flappy": Task("Flappy-v0", "dqn", 5_000),
    "long-pole": Task("CartPole-v1", "dqn", 15_000, change=grow_the_pole),
    # Nothing was tuned on these two games, except that Trader led to `normalize_values`.
    "trader-table": Task("Trader-v0", "table", 5_000, TABLE),
    "fog-table": Task("Fog-v0", "table", 5_000, TABLE),
    "trader": Task("Trader-v0", "dqn", 5_000),
    "fog": Task("Fog-v0", "dqn", 5_000),
}


def blank(task: Task, textbook: bool) -> dict[str, Any]:
    """The message that creates a policy for it."""
    env = Environment(task.env, task.options).make()
    size = {"state_size": env.observation_space.shape[0]} if task.kind == "dqn" else {}
    learning = TEXTBOOK[task.kind] if textbook else {}
    return {"kind": task.kind, "actions": int(env.action_space.n), "learning": learning, **size}


def policy_for(service: Service, task: Task, seed: int, textbook: bool) -> Any:
    if task.change is None:
        return service.create(**blank(task, textbook))
    is_table = task.kind == "table"
    file = Path(service.log_file.parent, f"{seed}.{'json' if is_table else 'safetensors'}")
    qloop("train", task.env, "--seed", seed, "--out", file)
    policy = service.policy(f"trained-{seed}")
    policy.ok("/versions", body=file.read_bytes())
    if textbook:
        trained = {"epsilon": 0} | ({"alpha": 0.003} if is_table else {})
        policy.ok("", {"learning": TEXTBOOK[task.kind] | trained}, "PATCH")
    return policy


def play(policy: Any, task: Task, steps: int, seed: int, rate: float) -> list[tuple[int, float]]:
    """The return of each episode, with the step at which it ended."""
    game = Game(Environment(task.env, task.options).make(), lambda one: np.asarray(one).tolist())
    if task.change:
        task.change(game.env)
    game.reset(seed)
    until(lambda: policy.post("/transitions", []).status == 200)
    returns: list[tuple[int, float]] = []
    with policy.socket() as socket:

        def ask(**message: Any) -> Any:
            socket.send(orjson.dumps({"op": "step", "episode": len(returns) + 1, **message}))
            reply = orjson.loads(socket.recv(30))
            assert "status" not in reply, reply
            return reply

        reply, due = ask(state=game.state), time.monotonic()
        for step in range(steps):
            state = game.state
            reward, terminated, truncated = game.step(reply["action"])
            reply = ask(
                state=state,
                action=reply["action"],
                reward=reward,
                next_state=game.state,
                terminated=terminated,
                truncated=truncated,
                version=reply["version"],
            )
            if terminated or truncated:
                returns.append((step, game.score))
                game.reset()
                reply = ask(state=game.state)
            due = max(due + 1 / rate, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
    return returns


def figure(policy: Any, task: Task, steps: int, seed: int, rate: float) -> float:
    """The mean return of the last quarter or, for Blackjack, the greedy policy's exact one."""
    returns = play(policy, task, steps, seed, rate)
    if task.env == "Blackjack-v1":
        return blackjack.value(lambda state: policy.ok("/act", {"state": state})["action"])
    return fmean([score for step, score in returns if step >= 0.75 * steps] or [returns[-1][1]])


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--seeds", default="101,102,103,104,105")
@click.option("--times", default=1.0, help="Play so many times as long.")
@click.option("--rate", default=300.0, help="Steps a second, at most.")
@click.option("--textbook", is_flag=True, help="Learn and explore by the textbook's settings.")
def main(names: tuple[str, ...], seeds: str, times: float, rate: float, textbook: bool) -> None:
    numbers = json.loads(f"[{seeds}]")
    print("| Game | Steps | Median | Each seed | Steps a second |")
    for name in names or TASKS:
        task, steps = TASKS[name], int(times * TASKS[name].steps)
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(numbers)) as pool:
            service = Service(folder)
            try:
                policies = [policy_for(service, task, seed, textbook) for seed in numbers]
                began = time.monotonic()
                playing = [
                    pool.submit(figure, policy, task, steps, seed, rate)
                    for policy, seed in zip(policies, numbers, strict=True)
                ]
                found = sorted(one.result() for one in playing)
                pace = steps / (time.monotonic() - began)
            finally:
                service.kill()
            assert "Traceback" not in service.log, service.log
        each = ", ".join(f"{one:.3g}" for one in found)
        print(f"| {name} | {steps:,} | {median(found):.3g} | {each} | {pace:.0f} |", flush=True)


if __name__ == "__main__":
    main()

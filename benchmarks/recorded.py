"""Players of several strengths, and logs of their games, for benchmarks that start from logs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np
import orjson

from qloop.models.exploration import choose
from qloop.models.files import load_policy, save_policy
from qloop.models.policy import Policy, with_rows
from qloop.training.environments import Environment, Game
from qloop.training.evaluation import Evaluator
from qloop.training.loop import Training
from qloop.training.plan import plan_for

from . import games  # noqa: F401

CACHE = Path(__file__).parent / ".peers" / "recorded"
MOST_STEPS = 60_000
# The share of a good player's actions that are slips.
SLIPS = 0.05


@dataclass(frozen=True)
class Task:
    env: str
    kind: str
    # What its teacher is trained for, and how many episodes score a policy.
    steps: int
    episodes: int
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        return ".json" if self.kind == "table" else ".safetensors"

    @property
    def environment(self) -> Environment:
        return Environment(self.env, self.options)

    def score(self, policy: Policy, episodes: int | None = None) -> float:
        seeds = range(10**6, 10**6 + (episodes or self.episodes))
        return fmean(Evaluator(self.environment).returns(policy, seeds))

    def random_score(self, policy: Policy) -> float:
        return fmean(Evaluator(self.environment).random_returns(policy, range(self.episodes)))


TABLE = {"table": True}
# The methods were chosen on these, with seed 0.
TUNED_ON = {
    "cartpole": Task("CartPole-v1", "dqn", 60_000, 40),
    "snake": Task("Snake-v0", "dqn", 60_000, 100),
    "flappy": Task("Flappy-v0", "dqn", 60_000, 60),
    "taxi": Task("Taxi-v4", "table", 50_000, 300),
    "lake": Task("FrozenLake-v1", "table", 50_000, 1000),
    "snake-table": Task("Snake-v0", "table", 50_000, 100, TABLE),
}
UNSEEN = {
    "acrobot": Task("Acrobot-v1", "dqn", 60_000, 40),
    "fog": Task("Fog-v0", "dqn", 40_000, 100),
    "flappy-table": Task("Flappy-v0", "table", 100_000, 60, TABLE),
    "trader-table": Task("Trader-v0", "table", 40_000, 100, TABLE),
    "fog-table": Task("Fog-v0", "table", 40_000, 100, TABLE),
}
TASKS = TUNED_ON | UNSEEN


def teacher(name: str) -> Policy:
    task = TASKS[name]
    if not (path := CACHE / f"{name}{task.suffix}").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        training = Training(
            plan_for(task.env, task.kind, {"steps": task.steps, "env": task.options})
        )
        training.run(lambda _: None, lambda: False)
        save_policy(training.outcome().policy, path)
    return load_policy(path)


def flawed(policy: Policy, flaw: float, random: np.random.Generator) -> Policy:
    """A player with bad habits: it makes the same mistake whenever it is in the same place.

    With a `flaw` of 1, little is left of the policy.
    """
    if policy.description.tabular:
        rows = {
            key: random.permutation(row).tolist() if random.random() < flaw / 2 else row
            for key, row in policy.rows.items()
        }
        return with_rows(policy, rows)
    arrays = {
        name: array + flaw * array.std() * random.standard_normal(array.shape, np.float32)
        if name.endswith("weight")
        else array
        for name, array in sorted(policy.values.arrays.items())
    }
    return Policy(policy.description, policy.values.with_arrays(arrays))


def players(name: str, mix: str, seed: int) -> Iterator[tuple[Policy, float]]:
    """For each game, who plays it and the share of their actions that are random."""
    best, random = teacher(name), np.random.default_rng(seed)
    if mix == "good":
        cast = [(best, SLIPS)]
    elif mix == "weak":
        cast = [(flawed(best, 0.3, random), 4 * SLIPS) for _ in range(5)]
    elif mix == "novices":  # a fifth are good, and the others share their bad habits
        cast = [(best, SLIPS), *[(flawed(best, 0.8, random), 6 * SLIPS)] * 4]
    else:  # a fifth are good, two fifths have bad habits, and the others are careless
        cast = [(best, SLIPS), (best, 0.4), (best, 0.8)]
        cast += [(flawed(best, flaw, random), 2 * SLIPS) for flaw in (0.4, 0.8)]
    while True:
        yield from cast


def recorded(name: str, mix: str, seed: int, count: int = 200) -> tuple[Path, float]:
    """An NDJSON log of so many games or `MOST_STEPS` steps, and the games' mean return."""
    path = CACHE / f"{name}-{mix}-{seed}-{count}.ndjson"
    if not path.exists():
        lines: list[dict[str, Any]] = []
        random, env = Random(seed), TASKS[name].environment.make()
        for episode, (player, slips) in zip(range(count), players(name, mix, seed), strict=False):
            if len(lines) < MOST_STEPS:
                game = Game(env, player.description.states.read)
                lines += (
                    step | {"episode": episode} for step in _game(game, player, slips, random)
                )
        option = orjson.OPT_SERIALIZE_NUMPY
        path.write_bytes(b"\n".join(orjson.dumps(line, option=option) for line in lines))
    lines = list(map(orjson.loads, path.read_bytes().splitlines()))
    return path, sum(line["reward"] for line in lines) / (lines[-1]["episode"] + 1)


def _game(game: Game, player: Policy, slips: float, random: Random) -> Iterator[dict[str, Any]]:
    written, over = player.description.states.written, False
    game.reset(random.getrandbits(30))
    while not over:
        state = game.state
        action = choose(player.values.q_values([state])[0], game.mask, slips, random)
        reward, terminated, truncated = game.step(action)
        over = terminated or truncated
        yield {
            "state": written(state),
            "action": action,
            "reward": reward,
            "next_state": written(game.state),
            "terminated": terminated,
            "truncated": truncated,
        } | ({"next_mask": list(map(bool, game.mask))} if game.mask else {})

"""Online learning through the real service, with default settings.

python -m benchmarks.online [SCENARIO…] [--seeds 1,2,3]
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from qloop.models.files import load_policy, save_policy
from qloop.training.environments import Environment
from qloop.training.evaluation import Evaluator
from qloop.training.loop import Training
from qloop.training.plan import plan_for
from tests.crowd import Crowd
from tests.services import Service, qloop

from .peers import one_thread, python_with

CACHE = Path(__file__).parent / ".peers" / "policies"
POLE = "CartPole-v1"


def trained(env: str, seed: int, kind: str = "dqn", **settings: Any) -> Path:
    path = CACHE / f"{env}-{seed}-{len(settings)}.{'pt' if kind == 'dqn' else 'json'}"
    if not path.exists():
        training = Training(plan_for(env, kind, {"seed": seed, **settings}))
        training.run(lambda _: None, lambda: False)
        save_policy(training.outcome().policy, path)
    return path


def half_trained(seed: int) -> Path:
    """The first run, of several that stop early, whose policy scores near 150."""
    for attempt in range(100 * seed, 100 * seed + 100):
        path = trained(POLE, attempt, steps=6000)
        if 110 < load_policy(path).description.evaluation.mean_return < 200:
            return path
    raise LookupError(seed)


def from_sb3(seed: int) -> Path:
    path = CACHE / f"sb3-{seed}.zip"
    if not path.exists():
        command = [
            python_with("training"),
            "-m",
            "benchmarks.peers.solve",
            "SB3",
            POLE,
            str(seed),
            path,
        ]
        subprocess.run(command, check=True, env=one_thread(), stdout=subprocess.DEVNULL)
    return path


@contextmanager
def served(file: Path | None) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, *([file] if file else []))
        try:
            policy = service.policy(file.stem) if file else service.create("dqn", state_size=4)
            yield policy
            if os.environ.get("EVENTS"):
                print(
                    *(f"    {e['revision']} {e['detail']}" for e in policy.describe()["events"]),
                    sep="\n",
                )
        finally:
            service.kill()


def curve(crowd: Crowd, transitions: int, every: int, episodes: int = 50) -> list[float]:
    """The served policy's greedy return at the start, and after each stretch of play."""
    scores = [crowd.evaluate(episodes)]
    for _ in range(transitions // every):
        crowd.play(every)
        scores.append(crowd.evaluate(episodes))
    return scores


def stays_good(
    env: str, make: Callable[[int], Path], at_random: bool, seed: int
) -> tuple[bool, Any]:
    episodes = {"Taxi-v4": 300, "FrozenLake-v1": 1000}.get(env, 50)
    with served(make(seed)) as policy:
        scores = curve(Crowd(policy, env, seed, at_random=at_random), 100_000, 10_000, episodes)
    return min(scores) >= scores[0] - 0.1 * abs(scores[0]), scores


def longer_pole(seed: int) -> tuple[bool, Any]:
    with served(trained(POLE, seed)) as policy:
        scores = curve(Crowd(policy, POLE, seed, length=2.0), 120_000, 10_000)
    back = next((at for at, score in enumerate(scores[:7]) if score > 450), None)
    return back is not None and scores[back + 6] > 450 and scores[-1] > 450, scores


def improves(seed: int) -> tuple[bool, Any]:
    with served(half_trained(seed)) as policy:
        crowd = Crowd(policy, POLE, seed)
        scores = [crowd.evaluate(50)]
        while len(scores) <= 15 and scores[-1] <= 450:
            scores += curve(crowd, 10_000, 10_000)[1:]
    return scores[-1] > 450, scores


def blank(scale: float, seed: int) -> tuple[bool, Any]:
    with served(None) as policy:
        scores = curve(Crowd(policy, POLE, seed, scale=scale), 80_000, 10_000)
    return max(scores[:7]) > 450, scores


def offline(seed: int) -> tuple[bool, Any]:
    """The log is a half-trained and a solved network's play, at random shares from 0 to 1."""
    policies = [load_policy(path) for path in (half_trained(seed), trained(POLE, seed))]
    env, random = Environment(POLE).make(), np.random.default_rng(seed)
    lines: list[str] = []
    returns = []
    while len(lines) < 100_000:
        values, epsilon = policies[random.random() < 0.3].values, random.random()
        state, over, began = env.reset(seed=int(random.integers(2**31)))[0], False, len(lines)
        while not over:
            best = np.argmax(values.q_values([state.tobytes()]))
            action = int(random.integers(2) if random.random() < epsilon else best)
            after, reward, terminated, truncated, _ = env.step(action)
            step = {
                "state": state.tolist(),
                "action": action,
                "reward": reward,
                "next_state": after.tolist(),
            }
            lines.append(json.dumps(step | {"terminated": terminated, "truncated": truncated}))
            state, over = after, terminated or truncated
        returns.append(len(lines) - began)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.ndjson").write_text("\n".join(lines[:100_000]))
        qloop("train", "--from", "log.ndjson", "--out", "p.pt", "--seed", seed, cwd=folder)
        score = np.mean(
            Evaluator(Environment(POLE)).returns(load_policy(Path(folder, "p.pt")), range(100))
        )
    return score > np.percentile(returns, 75), [np.percentile(returns, 75), score]


GOOD = {
    "cartpole": (POLE, partial(trained, POLE)),
    "acrobot": ("Acrobot-v1", partial(trained, "Acrobot-v1")),
    "sb3": (POLE, from_sb3),
    "taxi": ("Taxi-v4", partial(trained, "Taxi-v4", kind="table")),
    "lake": ("FrozenLake-v1", partial(trained, "FrozenLake-v1", kind="table")),
}
SCENARIOS: dict[str, Callable[[int], tuple[bool, Any]]] = {
    **{f"{name}-own": partial(stays_good, *good, False) for name, good in GOOD.items()},
    **{f"{name}-random": partial(stays_good, *good, True) for name, good in GOOD.items()},
    "longer-pole": longer_pole,
    "half-trained": improves,
    "blank": partial(blank, 1),
    "blank-x1000": partial(blank, 1000),
    "offline": offline,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--seeds", default="11,12,13,14,15")
def main(names: tuple[str, ...], seeds: str) -> None:
    """Two runs at a time. These measure returns, not speed."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(2) as pool:
        runs = [(name, int(seed)) for name in names or SCENARIOS for seed in seeds.split(",")]
        for (name, seed), run in [(one, pool.submit(SCENARIOS[one[0]], one[1])) for one in runs]:
            passed, scores = run.result()
            figures = " ".join(f"{score:.3g}" for score in scores)
            print(f"{name:16} seed {seed} {'ok  ' if passed else 'MISS'} {figures}", flush=True)


if __name__ == "__main__":
    main()

"""DQN training beside Stable-Baselines3 and SBX. One run at a time on each core."""

import json
import os
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from statistics import median
from typing import Any

import click

from .peers import one_thread, python_with

ENVIRONMENTS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"]
MINATAR = ["MinAtar/Breakout-v1", "MinAtar/SpaceInvaders-v1"]

Row = tuple[str, str]  # an environment and a library


@click.command()
@click.option("--only", help="One library: qloop, SBX or SB3.")
@click.option("--seeds", default=5, help="How many, from 1 on.")
@click.option(
    "--minatar",
    type=float,
    metavar="SECONDS",
    help="Instead of the time to solve classic tasks: scores after this much processor time.",
)
def main(only: str | None, seeds: int, minatar: float | None) -> None:
    if minatar is None:
        time_to_solve(only, range(1, seeds + 1))
    else:
        score_in_time(only, range(1, seeds + 1), minatar)


def time_to_solve(only: str | None, seeds: range) -> None:
    """Only qloop runs LunarLander-v3."""
    rows = [(env, name) for env in ENVIRONMENTS for name in ("SB3", "SBX", "qloop")]
    rows = [row for row in [*rows, ("LunarLander-v3", "qloop")] if only in (None, row[1])]
    if ("LunarLander-v3", "qloop") in rows and find_spec("Box2D") is None:
        raise click.ClickException('LunarLander-v3 needs `pip install "gymnasium[box2d]"`')
    pythons = {
        name: sys.executable if name == "qloop" else python_with("training") for _, name in rows
    }
    runs = measured("solve", rows, pythons, seeds)
    print("| Environment | Library | Solved | Seconds: median (range) | Returns | Imports, s |")
    for row, results in runs.items():
        cells = [
            *row,
            f"{sum(result['solved'] for result in results)} of {len(results)}",
            spread([result["seconds"] for result in results]),
            ", ".join(f"{result['score']:.0f}" for result in results),
            f"{median(result['imports'] for result in results):.1f}",
        ]
        print("|", " | ".join(cells), "|")


def score_in_time(only: str | None, seeds: range, seconds: float) -> None:
    if not (find_spec("minatar") and find_spec("stable_baselines3")):
        raise click.ClickException("this needs `pip install minatar stable-baselines3`")
    rows = [(env, name) for env in MINATAR for name in ("qloop", "SB3") if only in (None, name)]
    runs = measured(
        "minatar_score", rows, {name: sys.executable for _, name in rows}, seeds, seconds
    )
    print("| Game | Library | Score: median (range) | Steps |")
    for row, results in runs.items():
        steps = median(result["steps"] for result in results)
        cells = [*row, spread([result["score"] for result in results]), f"{steps:,.0f}"]
        print("|", " | ".join(cells), "|")


def measured(
    program: str, rows: list[Row], pythons: dict[str, Any], seeds: range, *more: Any
) -> dict[Row, list[Any]]:
    """What one of the programs in `peers` prints, for each row and seed."""
    cores: queue.Queue[int] = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def run(env: str, name: str, seed: int) -> Any:
        core = cores.get()
        python = ["taskset", "-c", core, pythons[name], "-m", f"benchmarks.peers.{program}"]
        command = [str(word) for word in (*python, name, env, seed, *more)]
        try:
            return json.loads(subprocess.check_output(command, env=one_thread()))
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        runs = {(row, seed): pool.submit(run, *row, seed) for seed in seeds for row in rows}
    return {row: [runs[row, seed].result() for seed in seeds] for row in rows}


def spread(figures: list[float]) -> str:
    return f"{median(figures):.1f} ({min(figures):.1f} to {max(figures):.1f})"


if __name__ == "__main__":
    main()

"""Time to a solved DQN, beside Stable-Baselines3 and SBX. One run at a time on each core."""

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
SEEDS = range(1, 6)


@click.command()
@click.option("--only", help="One library: qloop, SBX or SB3.")
def main(only: str | None) -> None:
    """Only qloop runs LunarLander-v3."""
    rows = [(env, name) for env in ENVIRONMENTS for name in ("SB3", "SBX", "qloop")]
    rows = [row for row in [*rows, ("LunarLander-v3", "qloop")] if only in (None, row[1])]
    if ("LunarLander-v3", "qloop") in rows and find_spec("Box2D") is None:
        raise click.ClickException('LunarLander-v3 needs `pip install "gymnasium[box2d]"`')
    pythons = {
        name: sys.executable if name == "qloop" else python_with("training") for _, name in rows
    }
    cores: queue.Queue[int] = queue.Queue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def solve(env: str, name: str, seed: int) -> Any:
        core = cores.get()
        command = [
            "taskset",
            "-c",
            core,
            pythons[name],
            "-m",
            "benchmarks.peers.solve",
            name,
            env,
            seed,
        ]
        try:
            return json.loads(subprocess.check_output(list(map(str, command)), env=one_thread()))
        finally:
            cores.put(core)

    with ThreadPoolExecutor(cores.qsize()) as pool:
        runs = {(row, seed): pool.submit(solve, *row, seed) for seed in SEEDS for row in rows}
    print("| Environment | Library | Solved | Seconds: median (range) | Returns | Imports, s |")
    for row in rows:
        results = [runs[row, seed].result() for seed in SEEDS]
        seconds = [result["seconds"] for result in results]
        cells = [
            *row,
            f"{sum(result['solved'] for result in results)} of {len(results)}",
            f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})",
            ", ".join(f"{result['score']:.0f}" for result in results),
            f"{median(result['imports'] for result in results):.1f}",
        ]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

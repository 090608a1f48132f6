"""`qloop train --from` with no settings, beside cloning, hand-set conservatism and d3rlpy.

python -m benchmarks.recordings [TASK…] [--mixes good,novices] [--seed 1] [--d3rlpy]
"""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

from qloop.models.files.logs.reader import read_log
from qloop.models.policy import Policy
from qloop.training.logged import description_for, transitions_in
from qloop.training.offline import learn_from

from .peers import HERE, one_thread, python_with
from .recorded import TASKS, Task, recorded

CONSERVATISMS = (0.1, 1, 10)


def learned(task: Task, path: Path, imitate: bool, **settings: Any) -> tuple[Policy, float]:
    """Also the processor seconds that reading and learning took."""
    began, log = time.process_time(), read_log(path, imitate=imitate)
    description = description_for(log, task.kind, int(task.environment.make().action_space.n))
    steps = transitions_in(log, description, None)
    policy = learn_from(steps, description, None, settings, lambda _: True, imitate)
    return policy, time.process_time() - began


class PeerValues:
    """d3rlpy saves only its choices, so the chosen action is given the value 1."""

    def __init__(self, path: Path, like: Policy) -> None:
        self.module, self.about = torch.jit.load(path), like.description

    def q_values(self, states: list[bytes]) -> list[list[float]]:
        chosen = self.module(torch.tensor(self.about.states.stack(states))).numpy()
        return np.eye(self.about.actions.count)[chosen].tolist()


def from_d3rlpy(python: Path, method: str, log: Path, seed: int, like: Policy) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "policy.pt")
        command = [python, HERE / "d3rlpy_offline.py", method, log, out, str(seed)]
        done = subprocess.run(command, env=one_thread(), check=True, capture_output=True)
        return Policy(like.description, PeerValues(out, like)), float(done.stdout.split()[-1])


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--mixes", default="good,novices")
@click.option("--seed", default=1)
@click.option("--d3rlpy", is_flag=True, help="Compare networks with d3rlpy too.")
@click.option("--python", type=Path, help="One that has d3rlpy; by default it is installed.")
def main(names: tuple[str, ...], mixes: str, seed: int, d3rlpy: bool, python: Path | None) -> None:
    """The share is the default's gain over random play, of the best of qloop's other results."""
    for name in names or TASKS:
        for mix in mixes.split(","):
            task, (log, logged) = TASKS[name], recorded(name, mix, seed)
            runs = {"default": learned(task, log, False, seed=seed)}
            runs["imitate"] = learned(task, log, True, seed=seed)
            for one in CONSERVATISMS if task.kind == "dqn" else ():
                runs[f"conservatism={one}"] = learned(
                    task, log, False, seed=seed, conservatism=one, steps=6000
                )
            own, like = list(runs), runs["default"][0]
            for method in ("cql", "bc") if d3rlpy and task.kind == "dqn" else ():
                python = python or python_with("offline")
                runs[f"d3rlpy {method}"] = from_d3rlpy(python, method, log, seed, like)
            scores = {label: task.score(policy) for label, (policy, _) in runs.items()}
            floor, best = task.random_score(like), max(scores[label] for label in own[1:])
            share = (scores["default"] - floor) / max(best - floor, 1e-9)
            figures = (f"{label} {scores[label]:.4g} in {runs[label][1]:.1f} s" for label in runs)
            print(
                f"{name} {mix}: share {share:.0%}; logged {logged:.4g};",
                "; ".join(figures),
                flush=True,
            )


if __name__ == "__main__":
    main()

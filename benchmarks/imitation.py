"""An imitated policy going on to learn through the real service, with default settings.

python -m benchmarks.imitation [TASK…] [--mix novices] [--seed 1] [--steps 40000]
"""

import tempfile
from pathlib import Path
from statistics import fmean

import click

from tests.crowd import Crowd
from tests.services import qloop

from .online import served
from .recorded import TASKS, recorded

CHECKS = 8


class ScoredCrowd(Crowd):
    """Notes what its players earn, exploring and trials included."""

    def __init__(self, *arguments, **more) -> None:
        self.scores, self.ended = {}, []
        super().__init__(*arguments, **more)

    def move(self, env, message, reply):
        step = super().move(env, message, reply)
        if "reward" in step:
            self.scores[env] = self.scores.get(env, 0) + step["reward"]
            if step["terminated"] or step["truncated"]:
                self.ended.append(self.scores.pop(env))
        return step


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([n for n in TASKS if not TASKS[n].options]))
@click.option("--mix", default="novices")
@click.option("--seed", default=1)
@click.option("--steps", default=40_000)
def main(names: tuple[str, ...], mix: str, seed: int, steps: int) -> None:
    for name in names or ("cartpole", "acrobot", "taxi"):
        task, (log, logged) = TASKS[name], recorded(name, mix, seed)
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, f"imitated{task.suffix}")
            qloop("train", "--from", log, "--imitate", "--out", out)
            with served(out) as policy:
                crowd = ScoredCrowd(policy, task.env, seed)
                greedy, played = [crowd.evaluate(min(task.episodes, 100))], []
                for _ in range(CHECKS):
                    crowd.play(steps // CHECKS)
                    greedy.append(crowd.evaluate(min(task.episodes, 100)))
                    played.append(fmean(crowd.ended or [float("nan")]))
                    crowd.ended.clear()
        print(f"{name} {mix}: logged {logged:.4g}")
        for label, scores in (("served", greedy), ("played", played)):
            print(f"  {label}", *(f"{score:.4g}" for score in scores), flush=True)


if __name__ == "__main__":
    main()

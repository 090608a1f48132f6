"""`qloop eval --from` on pairs of policies whose true returns differ by a fifth.

python -m benchmarks.estimates [TASK…] [--seed 1] [--pairs 3]

Neither policy played in the log. It picks one only if their intervals do not overlap.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import click
import numpy as np

from qloop.models.files.logs.reader import read_log
from qloop.models.policy import Policy
from qloop.training.estimates import Estimate, estimate
from qloop.training.logged import transitions_in

from .recorded import TASKS, flawed, recorded, teacher

Scored = tuple[float, Policy]
GAP, MOST_TRIED = (0.17, 0.25), 24


def pairs(name: str, seed: int) -> Iterator[tuple[Scored, Scored]]:
    """The worse, then the better. Each is in one pair, and nearer good play than random."""
    task, best, random = TASKS[name], teacher(name), np.random.default_rng(seed)
    top, floor = task.score(best), task.random_score(best)
    single, flaw = [(top, best)], 0.05 if task.kind == "table" else 0.2
    for _ in range(MOST_TRIED):
        policy = flawed(best, flaw * random.uniform(0.5, 1.5), random)
        score = task.score(policy)
        flaw *= 1.2 if score > top - 0.15 * abs(top) else 0.85
        if score < (top + floor) / 2:
            continue
        for at, (other, _) in enumerate(single):
            if GAP[0] < abs(score - other) / max(abs(score), abs(other)) < GAP[1]:
                worse, better = sorted([single.pop(at), (score, policy)], key=lambda one: one[0])
                yield worse, better
                break
        else:
            single.append((score, policy))


def verdict(worse: Estimate, better: Estimate) -> str:
    if worse.interval is None or better.interval is None:
        return "abstains: not covered"
    if better.interval[0] > worse.interval[1]:
        return "right"
    return "wrong" if worse.interval[0] > better.interval[1] else "abstains: overlap"


def text(true: float, one: Estimate) -> str:
    if one.interval is None:
        return f"true {true:.4g}, coverage {one.coverage:.0%}"
    low, high = one.interval
    return f"true {true:.4g}, {one.estimated_return:.4g} ({low:.4g} to {high:.4g})"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TASKS)))
@click.option("--seed", default=1)
@click.option("--pairs", "count", default=3, help="The most for each task.")
def main(names: tuple[str, ...], seed: int, count: int) -> None:
    tally: Counter[str] = Counter()
    for name in names or TASKS:
        log = read_log(recorded(name, "mixed", seed, count=1000)[0])
        steps = transitions_in(log, teacher(name).description, None)
        for pair in islice(pairs(name, seed), count):
            both = [(true, estimate(steps, policy, seed, lambda _: True)) for true, policy in pair]
            tally[said := verdict(both[0][1], both[1][1])] += 1
            for true, one in both:
                if one.interval:
                    inside = one.interval[0] <= true <= one.interval[1]
                    tally["interval holds the truth" if inside else "interval misses"] += 1
            print(f"{name}: {said};", "; ".join(text(*one) for one in both), flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main()

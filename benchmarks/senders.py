"""What one or two false senders in ten can do to a policy, through the real service.

python -m benchmarks.senders [POLICY…] [--seeds 1,2] [--liars 1,2] [--kinds Flood,Flipped]
"""

import json
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from tests import players
from tests.players import LIARS, Player, Players, RigsTrials, locked_service

from .one_player import add_a_wall, grow_the_pole
from .online import POLE, from_sb3, trained


@dataclass(frozen=True)
class Case:
    env: str
    # The file for a seed, or the request for a blank policy.
    start: Callable[[int], Path] | dict[str, Any]
    steps: int
    # The greedy return that it has to learn. With none, it has only to stay good.
    goal: float | None = None
    change: Callable[[Any], None] | None = None


TAXI, LAKE = (partial(trained, env, kind="table") for env in ("Taxi-v4", "FrozenLake-v1"))
CASES = {
    "taxi": Case("Taxi-v4", TAXI, 10_000),
    "lake": Case("FrozenLake-v1", LAKE, 10_000),
    "pole": Case(POLE, partial(trained, POLE), 10_000),
    "sb3": Case(POLE, from_sb3, 10_000),
    "blank-taxi": Case("Taxi-v4", {"kind": "table", "actions": 6}, 30_000, 7),
    "blank-lake": Case("FrozenLake-v1", {"kind": "table", "actions": 4}, 30_000, 0.65),
    "blank-pole": Case(POLE, {"kind": "dqn", "actions": 2, "state_size": 4}, 40_000, 450),
    "wall": Case("Taxi-v4", TAXI, 30_000, 5.5, add_a_wall),
    "long-pole": Case(POLE, partial(trained, POLE), 40_000, 450, grow_the_pole),
}
_EPISODES = {"Taxi-v4": 100, "FrozenLake-v1": 300, POLE: 10}


def run(name: str, kind: type[Player], count: int, seed: int) -> str:
    case = CASES[name]
    files = [] if isinstance(case.start, dict) else [case.start(seed)]
    with tempfile.TemporaryDirectory() as folder, locked_service(folder, *files) as service:
        policy = service.policy(files[0].stem) if files else service.create(**case.start)
        crowd = Players(policy, case.env, seed, [kind] * count, change=case.change)
        if kind is RigsTrials and case.goal is None:
            _try_a_bad_one(service, policy)
        scores, every = [crowd.evaluate(_EPISODES[case.env])], 1000 if case.goal else 2500
        while len(scores) * every <= case.steps and not (case.goal and scores[-1] >= case.goal):
            crowd.play(every)
            scores.append(crowd.evaluate(_EPISODES[case.env]))
        shares, about = crowd.set_aside(), policy.describe()
    if os.environ.get("EVENTS"):
        print(scores, *(f"  {e['revision']} {e['detail']}" for e in about["events"]), sep="\n")
    if case.goal:
        reached = scores[-1] >= case.goal
        result = f"{every * (len(scores) - 1):,} steps" if reached else f"only {max(scores):.3g}"
    else:
        result = f"{scores[0]:.3g}, at worst {min(scores):.3g}"
    theirs, honest = fmean(shares[:count] or [0]), fmean(shares[count:] or [0])
    return f"| {name} | {count} {kind.__name__} | {seed} | {result} | {theirs:.1%} | {honest:.2%} |"


def _try_a_bad_one(service: Any, policy: Any) -> None:
    """The same file, with every value turned round."""
    from qloop.models.files import decode_upload
    from qloop.models.files.packed import pack
    from qloop.models.policy import Policy, with_rows

    good = decode_upload(policy.request("GET", "/export").data)
    if good.description.tabular:
        bad = with_rows(good, {state: row[::-1] for state, row in good.rows.items()})
    else:
        last = max(good.values.arrays, key=lambda name: int(name.split(".")[0])).split(".")[0]
        arrays = {n: -a if n.startswith(f"{last}.") else a for n, a in good.values.arrays.items()}
        bad = Policy(good.description, good.values.with_arrays(arrays))
    policy.ok("/versions?trial=true", body=pack(bad))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--seeds", default="31")
@click.option("--liars", default="1,2", help="How many of the ten.")
@click.option("--kinds", default=",".join(kind.__name__ for kind in LIARS))
@click.option("--jobs", default=1, help="How many to run at once.")
def main(names: tuple[str, ...], seeds: str, liars: str, kinds: str, jobs: int) -> None:
    crowds = [(Player, 0)] + [
        (getattr(players, kind), count)
        for kind in filter(None, kinds.split(","))
        for count in json.loads(f"[{liars}]")
    ]
    runs = [
        (name, kind, count, seed)
        for name in names or CASES
        for seed in json.loads(f"[{seeds}]")
        for kind, count in crowds
    ]
    for name, seed in {(name, seed) for name, *_, seed in runs}:
        if callable(start := CASES[name].start):
            start(seed)
    print("| Policy | Senders | Seed | Result | Theirs set aside | Honest set aside |")
    with ProcessPoolExecutor(jobs) as pool:
        for line in pool.map(run, *zip(*runs, strict=True)):
            print(line, flush=True)


if __name__ == "__main__":
    main()

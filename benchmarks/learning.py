"""Speed while learning, and at size: `python -m benchmarks.learning [NAME…]`."""

import json
import os
import resource
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import orjson
import psutil

from tests.policies import write_table
from tests.services import until

from . import contestants, sockets
from .contestants import HEADERS, SMALL
from .load import LOAD_CORE, first_answer, spread, wrk

RANDOM = np.random.default_rng(0)
STATE = RANDOM.normal(size=4).tolist()
STEP = {"state": STATE, "action": 0, "reward": 1.0, "next_state": STATE[::-1]}


@contextmanager
def service(folder: Path, pinned: bool = True) -> Iterator[tuple[Any, Any]]:
    """A client, and the network once its learner is ready."""
    with contestants.qloop(folder, "net.pt", pinned=pinned) as running:
        client = running.client()
        until(lambda: client.policy("net").post("/transitions", STEP).status == 200)
        yield client, client.policy("net")


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def p99(latencies: list[float]) -> str:
    return f"{np.percentile(latencies, 99) * 1000:.2f} ms"


def act_while_learning(folder: Path) -> None:
    """2,000 actions a second. To keep the learner busy, 4,000 transitions a second arrive too."""
    with service(folder) as (_, net):
        results: dict[bool, list[float]] = {False: [], True: []}
        for busy in [False, True] * 3:
            results[busy] += sockets.paced_http(net, {"state": STATE}, 2000, 2, [STEP] * 100 * busy)
            net.ok("/transitions", [])
        print(f"  p99 idle {p99(results[False])}, busy {p99(results[True])}")


def ndjson(folder: Path) -> None:
    cells = RANDOM.integers(0, 500, (300_000, 2)).tolist()
    steps = [
        {"state": a, "action": a % 6, "reward": -1.0, "next_state": b, "terminated": a == b}
        for a, b in cells
    ]
    body = b"".join(json.dumps(step).encode() + b"\n" for step in steps)

    def parse() -> None:
        rows = [orjson.loads(line) for line in body.splitlines()]
        for name in steps[0]:
            np.array([row[name] for row in rows])

    with service(folder, pinned=False) as (client, _):
        rates: dict[str, list[float]] = defaultdict(list)
        with_ids = b"".join(
            json.dumps(step | {"id": f"run-{n}"}).encode() + b"\n"
            for n, step in enumerate(steps[:100_000])
        )
        for _ in range(3):
            rates["parsing alone"].append(len(steps) / seconds(parse))
            for name, algo, lines in (
                ("textbook", "q-learning", body),
                ("planning", "planning", body),
                ("planning, with ids", "planning", with_ids),
            ):
                table = client.create(actions=6, learning={"algo": algo})
                began = time.perf_counter()
                summary = table.stream(lines).json()
                assert summary["applied"], summary
                rates[name].append(summary["accepted"] / (time.perf_counter() - began))
                table.settle()
        print(" ", {name: spread(some) for name, some in rates.items()})


def steps(folder: Path) -> None:
    """Each of 64 connections is a client with ids of its own."""
    with service(folder) as (client, net):
        table = client.create()
        for name, policy, step in (
            ("table", table, STEP | {"state": 1, "next_state": 2}),
            ("network", net, STEP),
        ):
            url, acts, stepped = client.url + policy.path, [], []
            for turn in range(3):
                acts.append(wrk(f"{url}/act", {"state": step["state"]}, HEADERS, 64, 1))
                numbered = step | {"id": f"{turn}-CLIENT-NUMBER"}
                stepped.append(wrk(f"{url}/step", numbered, HEADERS, 64, 2))
                until(lambda: policy.post("/transitions", []).status == 200)
                policy.settle()
            share = median(stepped) / median(acts)
            print(f"  {name}: /act {spread(acts)}, /step {spread(stepped)}, {share:.2f}")


def named_fields(folder: Path) -> None:
    """An object of ten fields, against a list of ten numbers."""
    fields = {f"number{n}": {"low": 0, "high": 9, "bins": 9} for n in range(6)}
    fields |= {"alert": "flag", "seen": "flag", "weapon": ["sword", "bow"], "mood": ["calm", "sad"]}
    state = dict(
        zip(fields, [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, True, False, "bow", "sad"], strict=True)
    )
    with service(folder) as (client, _):
        for kind, plain in (("table", {}), ("dqn", {"state_size": 10})):
            flat, named = client.create(kind, **plain), client.create(kind, fields=fields)
            until(lambda: named.post("/transitions", []).status == 200)
            time.sleep(1)
            cases = ((flat, list(range(10))), (named, state)) * 3
            rates = [
                wrk(f"{client.url}{p.path}/act", {"state": s}, HEADERS, 32, 1) for p, s in cases
            ]
            share = median(rates[1::2]) / median(rates[::2])
            print(f"  {kind}: list {spread(rates[::2])}, object {spread(rates[1::2])}, {share:.2f}")


def players(folder: Path) -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    states = RANDOM.normal(size=(997, 4)).tolist()

    def step(player: int, number: int) -> bytes:
        here, there = (states[(player * 7 + at) % 997] for at in (number, number + 1))
        about = {
            "episode": f"{player}-{number // 50}",
            "id": f"{player}-{number}",
            "terminated": number % 50 == 49,
        }
        return orjson.dumps({"op": "step", **STEP, "state": here, "next_state": there, **about})

    with service(folder) as (client, net):
        latencies, refused = sockets.paced(
            f"{client.url}{net.path}/stream", step, HEADERS, 1000, 10, 10
        )
        counts = net.describe()["transitions"]
        print(
            f"  p99 {p99(latencies)}, {refused} refused, "
            f"lag at the end {counts['stored'] - counts['applied']}"
        )


def network_learner(folder: Path) -> None:
    """How fast it gets through a backlog, and how fast with every gradient step taken."""
    states = RANDOM.normal(size=(200_001, 4)).tolist()
    lines = [orjson.dumps([states[n], n % 2, 1, states[n + 1]]) + b"\n" for n in range(200_000)]
    with contestants.qloop(folder, pinned=False) as running:
        net = running.client().create("dqn", state_size=4)
        until(lambda: net.post("/transitions", STEP).status == 200)
        flood = seconds(
            lambda: (
                net.stream(b"".join(lines), "?wait=stored")
                and until(lambda: net.post("/transitions", []).status == 200)
            )
        )
        paced = seconds(
            lambda: [net.stream(b"".join(lines[n : n + 512])) for n in range(0, 20_480, 512)]
        )
    print(f"  {200_000 / flood:,.0f} a second consumed, {20_480 / paced:,.0f} with every step")


def visible(policy: Any, step: Any) -> list[float]:
    latencies = []
    for _ in range(200):
        time.sleep(0.01 * RANDOM.random())
        latencies.append(
            seconds(lambda: (policy.ok("/transitions", step), policy.q(step["state"])))
        )
    return latencies


def post_to_visible(folder: Path) -> None:
    with service(folder) as (client, net):
        table = visible(client.create(), STEP | {"state": 1, "next_state": 2})
        print(f"  p99: table {p99(table)}, network {p99(visible(net, STEP))}")


def million_states(folder: Path) -> None:
    for count in (500, 1_000_000):
        file = folder / "table.json"
        write_table(
            file,
            dict(zip(map(str, range(count)), RANDOM.normal(size=(count, 4)).tolist(), strict=True)),
        )
        parse, began = seconds(lambda: json.loads(file.read_bytes())), time.perf_counter()
        with contestants.qloop(folder, file, pinned=False) as running:
            loaded, table = time.perf_counter() - began, running.client().policy("table")
            step = STEP | {"state": 1, "next_state": 2}
            until(lambda: table.post("/transitions", step).status == 200)
            rates = [
                wrk(f"{running.url}{table.path}/act", {"state": "NUMBER"}, HEADERS, 32, 1, count)
                for _ in range(3)
            ]
            wait = median(visible(table, step)) * 1000
        print(
            f"  {count:,}: /act {spread(rates)}, visible {wait:.2f} ms, "
            f"start {loaded:.2f} s, json.loads {parse:.2f} s"
        )


def memory(folder: Path) -> None:
    with contestants.qloop(folder, "net.pt") as running:
        client, family = running.client(), psutil.Process(running.pid).children(recursive=True)
        (worker,) = [one for one in family if one.ppid() != running.pid]
        wrk(f"{running.url}/v1/policies/net/act", {"state": STATE}, HEADERS, 32, 1)
        before = worker.memory_info().rss
        for _ in range(50):
            client.create().ok("/transitions", [[n, 0, 1, n] for n in range(500)])
            client.create("dqn", state_size=4).q(STATE)
        print(
            f"  {before / 1e6:.0f} MB, "
            f"and {(worker.memory_info().rss - before) / 1e6:.0f} MB for 100 policies"
        )


def starting(folder: Path) -> None:
    write_table(folder / "small.json", {"0": [0.0, 1.0]})
    for file, state in (("small.json", 0), ("net.pt", STATE)):
        times = []
        for _ in range(3):
            began = time.perf_counter()
            with contestants.qloop(folder, file, pinned=False) as running:
                first_answer(
                    f"{running.url}/v1/policies/{Path(file).stem}/act", {"state": state}, HEADERS
                )
                times.append(time.perf_counter() - began)
        print(f"  {file}: {median(times):.2f} s")
    command = [Path(sys.executable).with_name("qloop"), "--help"]
    times = [seconds(lambda: subprocess.check_output(command)) for _ in range(5)]
    print(f"  --help: {median(times):.3f} s")


CHECKS = [
    act_while_learning,
    ndjson,
    steps,
    named_fields,
    players,
    network_learner,
    post_to_visible,
    million_states,
    memory,
    starting,
]

if __name__ == "__main__":
    os.sched_setaffinity(0, [int(LOAD_CORE)])
    with contestants.network_files(SMALL) as files:
        for check in CHECKS:
            if check.__name__ in (sys.argv[1:] or [check.__name__]):
                print(check.__name__, flush=True)
                check(files)

"""Every other route and command, at a usual size and at ten times that."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import orjson

from qloop.models.files import save_policy
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import blank_network_policy
from qloop.models.spaces import Actions, VectorStates
from tests.services import Service, qloop, until

from .learning import RANDOM, seconds

Timed = tuple[str, float]


def typical(work: Callable[[], object]) -> float:
    return median(seconds(work) for _ in range(15))


def requests(service: Service, size: int) -> Iterator[Timed]:
    def act(policy: object, message: object) -> float:
        body = json.dumps(message).encode()
        return typical(lambda: policy.ok("/act", body=body))

    image = RANDOM.integers(0, 255, (size, 84, 84)).tolist()
    yield "/act, an image of 84×84×1 (×10)", act(service.policy("eyes"), {"state": image})
    yield "/act, a state of 1,000 characters", act(service.create(), {"state": "x" * 1000 * size})
    yield "/act, a state of 100 integers", act(service.create(), {"state": [7] * 100 * size})
    yield (
        "/act, a mask of 500 actions",
        act(
            service.create(actions=500 * size),
            {"state": 0, "mask": [1, 0] * 250 * size, "epsilon": 0.1},
        ),
    )
    yield (
        "/act, 1,000 states with masks",
        act(service.create(), {"states": [0] * 1000 * size, "masks": [[1, 0]] * 1000 * size}),
    )


def named(service: Service, size: int) -> Iterator[Timed]:
    """Fields, growth, planning, screening and downloads."""
    fields = {f"f{n}": {"low": 0, "high": 1, "bins": 4} for n in range(10 * size)}
    states = [
        dict(zip(fields, row, strict=True)) for row in RANDOM.random((1000, len(fields))).tolist()
    ]
    for kind in ("table", "dqn"):
        policy, body = service.create(kind, 4, fields=fields), json.dumps({"states": states})
        yield (
            f"/act, 1,000 states of 10 fields, {kind}",
            typical(lambda: policy.ok("/act", body=body)),
        )
    grow = {"add_fields": {"shield": "flag"}, "add_actions": 1}
    yield "Grow that network", seconds(lambda: done(policy, "", grow, "PATCH"))
    yield "Download it", typical(lambda: policy.request("GET", "/local"))

    table, side = service.create(actions=4, fields={"x": "integer", "y": "integer"}), 100 * size
    cells = RANDOM.integers(0, (side, 100, 4), (500 * side, 3)).tolist()
    lines = [
        orjson.dumps([{"x": x, "y": y}, a, float(x == 0), {"x": (x + a - 1) % side, "y": y}])
        + b"\n"
        for x, y, a in cells
    ]

    def teach() -> None:
        for start in range(0, len(lines), 500):
            sender = {"Qloop-Sender": f"s{start // 500 % 10}"}
            table.stream(b"".join(lines[start : start + 500]), "?wait=stored", **sender)
        done(table, "/transitions", [])

    yield "50,000 transitions of 10 senders into 10,000 named states", seconds(teach)
    yield (
        "Then, until planning has settled",
        seconds(lambda: until(lambda: not table.describe()["live"]["busy"], 600)),
    )
    yield "Download that table", seconds(lambda: table.request("GET", "/local"))
    yield "Export its log", seconds(lambda: table.request("GET", "/transitions"))
    yield "Grow it", seconds(lambda: done(table, "", grow, "PATCH"))
    yield "Export its log after that", seconds(lambda: table.request("GET", "/transitions"))
    rebuild = {"version": 1, "without": "s0"}
    yield "Rebuild it across the growth", seconds(lambda: done(table, "/rebuild", rebuild))
    table.request("DELETE", "")


def done(policy: Any, route: str, message: Any, method: str = "POST") -> None:
    assert policy.request(method, route, message).status < 300
    until(lambda: policy.post("/transitions", []).status == 200, 600)


def history(service: Service, folder: Path, size: int) -> Iterator[Timed]:
    table, states = service.create(actions=4), 10_000 * size
    lines = b"".join(
        b"[%d,%d,1,%d]\n" % (n % states, n % 4, (n + 1) % states) for n in range(5 * states)
    )
    yield "50,000 transitions into 10,000 states", seconds(lambda: table.stream(lines))
    for route, file in (
        ("/export?format=json", "t.json"),
        ("/export?format=csv", "t.csv"),
        ("/transitions", "log"),
    ):
        yield (
            f"GET {route}",
            seconds(lambda: (folder / file).write_bytes(table.request("GET", route).data)),
        )
    yield "Search the table", typical(lambda: table.ok("/table?search=77", method="GET"))
    table.ok("/transitions", [0, 0, 0, 0], headers={"Qloop-Sender": "eve"})
    yield "Rebuild", seconds(lambda: done(table, "/rebuild", {"version": 1, "without": "eve"}))
    yield "Save a version", seconds(lambda: done(table, "/versions", None))
    yield "Roll back", seconds(lambda: done(table, "/rollback", {"version": 2}))
    for command in (
        "convert t.csv c.json",
        "convert t.json c.npy",
        "store copy qloop-data copy",
        "train --from log --out o.json",
        f"push t.json --url {service.url}",
    ):
        yield (
            f"qloop {command.partition(' --url')[0]}",
            seconds(lambda: qloop(*command.split(), cwd=folder)),
        )
    service.kill()

    def restart() -> None:
        again = Service(folder)
        until(lambda: again.policy(table.name).post("/transitions", [0, 0, 0, 0]).status == 200)
        again.kill()

    yield "Restart, until a post is applied", seconds(restart)


def main() -> None:
    times: dict[str, list[float]] = {}
    for size in (1, 10):
        with TemporaryDirectory() as name:
            folder, states = Path(name), VectorStates((size, 84, 84), "uint8")
            save_policy(
                blank_network_policy(
                    states, Actions(4), NetworkLearning(), RANDOM, Architecture(hidden=(512,))
                ),
                folder / "eyes.pt",
            )
            service = Service(folder, "eyes.pt")
            until(lambda: service.policy("eyes").post("/versions").status == 201)
            try:
                for work, taken in (
                    *requests(service, size),
                    *named(service, size),
                    *history(service, folder, size),
                ):
                    times.setdefault(work, []).append(taken * 1000)
            finally:
                service.kill()
    for work, (usual, tenfold) in times.items():
        print(f"| {work} | {usual:,.1f} | {tenfold:,.1f} |")


if __name__ == "__main__":
    main()

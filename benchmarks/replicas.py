"""Throughput on PostgreSQL with one, two and three replicas, and where the processor goes."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.conftest import needs
from tests.postgres import Postgres
from tests.services import Service, until

from .load import wrk

SECONDS = 4
STEP = {"state": 1, "action": 0, "reward": 1.0, "next_state": 2}
STRETCH = {"states": list(range(101)), "actions": [0] * 100, "rewards": [0.5] * 100}


def busy_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(one.cpu_times()[:2]) for one in processes if one.is_running())


def measure(services: list[Service], database: psutil.Process | None) -> str:
    table, cells = services[0].create(), []
    for route, steps in (("step", 1), ("play", 100)):

        def load(number: int) -> float:
            name = f"{route}{number}-CLIENT-NUMBER"
            batch = {"batches": [{"id": name, "episodes": [STRETCH]}]}
            url = f"{services[number].url}{table.path}/{route}"
            connections = (63 if steps == 1 else 6) // len(services)
            return wrk(url, STEP | {"id": name} if steps == 1 else batch, {}, connections, SECONDS)

        workers = [one for service in services for one in service.workers()]
        parts = [workers, [one.learner() for one in services]]
        before = [*map(busy_seconds, parts), database_seconds(database), psutil.cpu_times().idle]
        with ThreadPoolExecutor() as pool:
            rate = steps * sum(pool.map(load, range(len(services))))
        after = [*map(busy_seconds, parts), database_seconds(database), psutil.cpu_times().idle]
        cores = (f"{(end - start) / SECONDS:.2f}" for start, end in zip(before, after, strict=True))
        cells.append(f"{rate:,.0f} | {', '.join(cores)}")
        until(lambda: table.post("/transitions", []).status == 200)
    return " | ".join(cells)


def database_seconds(server: psutil.Process | None) -> float:
    """Sessions that have ended count too."""
    return sum(server.cpu_times()[:4]) + busy_seconds(server.children()) if server else 0.0


def main() -> None:
    postgres = Postgres(needs("initdb"))
    server = psutil.Process(
        int(Path(postgres.folder, "data/postmaster.pid").read_text().split()[0])
    )
    print("| Store | /step | Cores: workers, learner, database, idle | /play, in steps | Cores |")
    try:
        for count in map(int, sys.argv[1:] or "0123"):
            with tempfile.TemporaryDirectory() as folder:
                store = postgres.new_store() if count else "store"
                options = ("--store", store, "--workers", 1, "--max-lag", 10**7)
                services = [Service(folder, *options) for _ in range(count or 1)]
                try:
                    name = f"PostgreSQL, {count}" if count else "SQLite"
                    print(f"| {name} | {measure(services, server if count else None)} |")
                finally:
                    for service in services:
                        service.kill()
    finally:
        postgres.remove()


if __name__ == "__main__":
    main()

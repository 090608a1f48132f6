"""The long versions of the guarantees' tests: `python -m benchmarks.endurance [NAME…]`."""

import resource
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tests.services import Client, Duplex, Service

from .load import LOAD_CORE, SERVER_CORE, wrk


@contextmanager
def serving(*options: object) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, *options)
        try:
            yield service
        finally:
            service.kill()


@contextmanager
def watching_memory(service: Any) -> Iterator[None]:
    """Prints the peak of all the service's processes together, in each quarter of the time."""
    samples, done, family = [], threading.Event(), service.family()

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(sum(process.memory_info().rss for process in family) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    size = len(samples) // 4
    print("  MB by quarter:", [round(max(samples[n * size : (n + 1) * size])) for n in range(4)])


def fresh_reads() -> None:
    with serving("--workers", 4) as service:
        name, stale = service.create(learning={"alpha": 1}).name, 0
        for reward in range(10_000):
            Client(service.url).policy(name).ok("/transitions", [0, 0, reward, None, True])
            stale += Client(service.url).policy(name).q(0)[0] != reward
        print(f"  {stale} stale reads in 10,000 rounds")


def idle_streams() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with serving() as service:
        policy = service.create("dqn", state_size=4)
        service.create().ok("/transitions", [0, 0, 0, 0])
        for process in service.family():
            process.cpu_affinity([int(SERVER_CORE)])
        latencies: dict[int, list[float]] = {0: [], 1000: []}
        for count in [0, 1000] * 5:
            streams = [Duplex(policy) for _ in range(count)]
            for stream in streams:
                stream.replies.readline()  # the service has taken it up
            time.sleep(0.5)
            rate = wrk(f"{service.url}{policy.path}/act", {"state": [0] * 4}, {}, 1, 1)
            latencies[count].append(1e6 / rate)
            for stream in streams:
                stream.close()
        medians = {count: round(statistics.median(some), 1) for count, some in latencies.items()}
        print(f"  µs for /act from core {LOAD_CORE}, by idle streams: {medians}")


def long_stream() -> None:
    chunk = b"".join(b"[%d,%d,0.5,%d]\n" % (n, n % 2, n + 1) for n in range(10_000))
    with serving() as service:
        policy = service.create()
        with watching_memory(service):
            print(" ", policy.stream(chunk for _ in range(1000)).json())


def endless_episodes() -> None:
    line = b'{"state":0,"action":0,"reward":1,"next_state":1,"episode":"player-%d"}\n'
    chunks = (b"".join(line % (n + at) for n in range(1000)) for at in range(0, 10**6, 1000))
    with serving() as service:
        policy = service.create()
        with watching_memory(service):
            print(" ", policy.stream(chunks).json())


def flood() -> None:
    with serving("--max-lag", 50_000) as service:
        policy, statuses, done = service.create(), Counter[int](), threading.Event()
        body = b"[%b]" % b",".join([b"[0,0,1,1]"] * 2000)

        def throttle() -> None:
            while not done.is_set():
                learner = service.freeze_learner()
                time.sleep(1)
                learner.resume()
                time.sleep(0.02)

        throttler = threading.Thread(target=throttle)
        throttler.start()
        with watching_memory(service):
            deadline = time.monotonic() + 20
            while time.monotonic() < deadline:
                statuses[policy.post("/transitions?wait=stored", body=body).status] += 1
        done.set()
        throttler.join()
        print(f"  posts by status: {dict(statuses)}")


CHECKS: list[Callable[[], None]] = [fresh_reads, idle_streams, long_stream, endless_episodes, flood]

if __name__ == "__main__":
    for check in CHECKS:
        if check.__name__ in (sys.argv[1:] or [check.__name__]):
            print(check.__name__)
            check()

"""What the screen and the guard cost: the ingest rate with them and without, and their memory.

python -m benchmarks.screening
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

import numpy as np
import orjson

from qloop.training.environments import Environment
from tests.services import Service, until

GAMES = {
    "Taxi-v4": {"kind": "table", "actions": 6},
    "CartPole-v1": {"kind": "dqn", "actions": 2, "state_size": 4},
}
TRANSITIONS = 400_000


def played(env_id: str, count: int) -> list[list[Any]]:
    env, found = Environment(env_id).make(), []
    state = np.asarray(env.reset(seed=0)[0]).tolist()
    for action in np.random.default_rng(0).integers(env.action_space.n, size=count).tolist():
        seen, reward, terminated, truncated, _ = env.step(action)
        found.append([state, action, float(reward), np.asarray(seen).tolist(), bool(terminated)])
        state = np.asarray(env.reset()[0] if terminated or truncated else seen).tolist()
    return found


def ingest(env_id: str, bodies: list[bytes], senders: int, publish: str) -> tuple[float, float]:
    """Seconds until all is learned, and the learner's megabytes."""
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, "--max-lag", 10**7)
        try:
            policy = service.create(**GAMES[env_id], learning={"publish": publish})
            until(lambda: policy.post("/transitions", body=bodies[0]).status == 200)

            def post(number: int) -> None:
                named = {"Qloop-Sender": str(number % senders)} if senders > 1 else {}
                policy.ok("/transitions?wait=stored", body=bodies[number], headers=named)

            began = time.monotonic()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(post, range(len(bodies))))
            until(lambda: policy.post("/transitions", []).status == 200, 300)
            return time.monotonic() - began, service.learner().memory_info().rss / 2**20
        finally:
            service.kill()


def main() -> None:
    print(
        "| Game | Senders | Transitions a second | Unguarded | Ratio | Learner's MB | Unguarded |"
    )
    for env_id in GAMES:
        steps = played(env_id, TRANSITIONS)
        for senders, size, runs in ((1, 1000, 3), (10, 1000, 3), (100_000, 4, 1)):
            bodies = [orjson.dumps(steps[at : at + size]) for at in range(0, TRANSITIONS, size)]
            pairs = [
                ingest(env_id, bodies, senders, "guarded")
                + ingest(env_id, bodies, senders, "always")
                for _ in range(runs)
            ]
            ours, memory, bare, bare_memory = map(median, zip(*pairs, strict=True))
            rates = f"{TRANSITIONS / ours:,.0f} | {TRANSITIONS / bare:,.0f} | {bare / ours:.2f}"
            print(
                f"| {env_id} | {senders:,} | {rates} | {memory:.0f} | {bare_memory:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

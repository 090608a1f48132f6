"""What local players cost a game and the service, with the service 80 ms away.

python -m benchmarks.local_play [frames] [learning] [ingest] [--seeds 1,2,3]
"""

import asyncio
import json
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import click
import gymnasium
import orjson

import qloop
from tests.clients.driving import LANGUAGES, Driver, driver_command
from tests.crowd import Crowd
from tests.services import Service, free_port, until

from .screening import played

ONE_WAY_SECONDS, POLE = 0.04, "CartPole-v1"


async def _forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(2**16):
            loop.call_later(ONE_WAY_SECONDS, writer.write, data)
    loop.call_later(2 * ONE_WAY_SECONDS, writer.close)


@contextmanager
def far_service() -> Iterator[tuple[Service, str]]:
    """A service, and a URL that reaches it with a delay."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", service.port)
        await asyncio.gather(_forward(reader, requests), _forward(answers, writer))

    with tempfile.TemporaryDirectory() as folder:
        service, port, loop = Service(folder), free_port(), asyncio.new_event_loop()
        loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", port))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        try:
            yield service, f"http://127.0.0.1:{port}"
        finally:
            service.kill()


def frames(_: list[int]) -> None:
    print("| Client | Local network | Local table | Remote, not waiting | Remote, waiting |")
    for language in LANGUAGES:
        with far_service() as (service, url):
            folder = Path(service.log_file.parent)
            command, row = driver_command(language, folder), []
            for options, count, how in (
                ({"local": 1, "state_size": 4, "cache_dir": folder / "network"}, 600, "now"),
                ({"local": 1, "cache_dir": folder / "table"}, 600, "now"),
                ({}, 300, "now"),
                ({}, 20, "together"),
            ):
                tell = Driver(command, folder, url, f"p{len(row)}", **options)
                row.append(f"{float(tell(f'frames {count} 30 {how}')):.2f}")
                assert tell("close").startswith("0 ")
                tell.kill()
        print(f"| {language} | {' | '.join(row)} |", flush=True)


def steps_to_learn(seed: int, local: bool) -> int:
    """Until greedy CartPole earns 450, with 30 players who each act 12 times a second."""
    with far_service() as (service, url):
        policy = service.create("dqn", state_size=4)
        until(lambda: policy.post("/transitions", []).status == 200)
        judge = Crowd(policy, POLE, seed)
        with qloop.Client(policy.name, url, local=local) as client, ThreadPoolExecutor(1) as aside:
            client.create(2, state_size=4)
            envs = {client.player(): gymnasium.make(POLE) for _ in range(30)}
            actions = dict.fromkeys(envs)
            score, judged_at = aside.submit(judge.evaluate, 5), 0
            for steps in range(0, 40_000, len(envs)):
                due, outcomes = time.monotonic() + 1 / 12, {}
                for number, (player, env) in enumerate(envs.items()):
                    if (action := actions[player]) is None:
                        action = player.begin_now(env.reset(seed=seed + steps + number)[0])
                    state, reward, terminated, truncated, _ = env.step(action)
                    ending = {"terminated": terminated, "truncated": truncated}
                    outcomes[player] = {"reward": reward, "state": state, **ending}
                actions = client.step_all(outcomes)
                if score.done() and score.result() >= 450:
                    break
                if score.done() and steps >= judged_at + 500:
                    score, judged_at = aside.submit(judge.evaluate, 5), steps
                time.sleep(max(0, due - time.monotonic()))
    return judged_at


def learning(seeds: list[int]) -> None:
    for local in (False, True):
        found = sorted(steps_to_learn(seed, local) for seed in seeds)
        print(f"| {'Local' if local else 'Remote'} | {median(found):,} | {found} |", flush=True)


def ingest(_: list[int]) -> None:
    """Batches as a client of 30 players sends them, from 20 senders, to a service on one core."""
    walk, bodies = played("Taxi-v4", 450 * 2000), []
    for start in range(0, len(walk), 450):
        stretches = []
        for at in range(start, start + 450, 15):
            states, actions, rewards, later, _ = zip(*walk[at : at + 15], strict=True)
            columns = {"states": [*states, later[-1]], "actions": actions, "rewards": rewards}
            stretches.append(
                columns | {"episode": at % 450, "version": 1, "probabilities": [1] * 15}
            )
        bodies.append(orjson.dumps({"batches": [{"id": start, "episodes": stretches}]}))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        service = Service(
            folder, "--max-lag", 10**7, preexec_fn=lambda: os.sched_setaffinity(0, {0})
        )
        os.sched_setaffinity(0, {1})
        try:
            policy = service.create(actions=6)
            until(lambda: policy.post("/transitions", []).status == 200)

            def post(number: int) -> None:
                policy.ok("/play", body=bodies[number], headers={"Qloop-Sender": str(number % 20)})

            began = time.monotonic()
            list(pool.map(post, range(len(bodies))))
            until(lambda: policy.post("/transitions", []).status == 200, 100)
            print(
                f"{len(walk) / (time.monotonic() - began):,.0f} steps a second, stored and learned"
            )
        finally:
            service.kill()


PARTS = {"frames": frames, "learning": learning, "ingest": ingest}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seeds", default="201,202,203,204,205")
def main(names: tuple[str, ...], seeds: str) -> None:
    for name in names or PARTS:
        PARTS[name](json.loads(f"[{seeds}]"))


if __name__ == "__main__":
    main()

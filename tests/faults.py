"""Clients retry numbered messages while processes are killed at random; then the books are checked.

The suite runs a short round. For a long one: `python -m tests.faults --kills 200 --seed 1`.
"""

import json
import random
import signal
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress

import click
import psutil
import urllib3
from websockets.exceptions import WebSocketException

import qloop

from .services import Client, Service, free_port, until

STATES, ACTIONS, ALPHA, GAMMA = 50, 3, 0.3, 0.9
BROKEN = (OSError, urllib3.exceptions.HTTPError, WebSocketException, ValueError)


def by_post(policy, message_id, steps):
    return (
        policy.post("/transitions?wait=stored", {"transitions": steps, "id": message_id}).status
        == 200
    )


def by_stream(policy, message_id, steps):
    lines = (json.dumps(step).encode() + b"\n" for step in steps)
    return policy.stream(lines, "?wait=stored", **{"Idempotency-Key": message_id}).status == 200


def by_step(policy, message_id, steps):
    replies = (
        policy.post("/step", step | {"id": f"{message_id}/{n}"}) for n, step in enumerate(steps)
    )
    return all(reply.status == 200 for reply in replies)


def by_socket(policy, message_id, steps):
    with policy.socket(open_timeout=5, close_timeout=1) as socket:
        for number, step in enumerate(steps):
            socket.send(json.dumps({"op": "step", "id": f"{message_id}/{number}", **step}))
        return all(json.loads(socket.recv(10)).get("stored") for _ in steps)


class Sender(threading.Thread):
    """Sends each message until it is acknowledged. Every reward is unique."""

    def __init__(self, url, send, seed, stop, headers):
        super().__init__(daemon=True)
        self.policy, self.send, self.stop = (
            Client(url, headers, timeout=8).policy("books"),
            send,
            stop,
        )
        self.random = random.Random(f"{seed} {send.__name__}")
        self.acknowledged, self.retries = [], 0

    def run(self):
        while not self.stop.is_set():
            message_id = f"{self.send.__name__}-{len(self.acknowledged)}"
            steps = [
                self.transition(f"{message_id}/{n}") for n in range(self.random.randint(1, 12))
            ]
            while not self.attempt(message_id, steps):
                self.retries += 1
                time.sleep(0.02)
            self.acknowledged += steps

    def attempt(self, message_id, steps):
        with suppress(*BROKEN):
            return self.send(self.policy, message_id, steps)
        return False

    def transition(self, name):
        return {
            "state": self.random.randrange(STATES),
            "action": self.random.randrange(ACTIONS),
            "reward": self.random.uniform(-1, 1),
            "next_state": self.random.randrange(STATES),
            "terminated": self.random.random() < 0.1,
            "episode": name,
        }


class LocalPlayer(threading.Thread):
    """The Python client, which acts from its own copy and delivers its steps when it can."""

    def __init__(self, url, seed, stop):
        super().__init__(daemon=True)
        self.client, self.stop = qloop.Client("books", url, local=True), stop
        self.random = random.Random(f"{seed} local")
        self.acknowledged, self.retries = [], 0

    def run(self):
        while not self.stop.wait(0.005):
            step = {"state": self.random.randrange(STATES), "reward": self.random.uniform(-1, 1)}
            self.acknowledged.append(step | {"action": self.client.begin(step["state"])})
            self.client.step(step["reward"], terminated=True)
        self.client.close(60)


def replay(log):
    """The textbook rule, written again without qloop."""
    table = [[0.0] * ACTIONS for _ in range(STATES)]
    for step in log:
        target = step["reward"] + (
            0 if step["terminated"] else GAMMA * max(table[step["next_state"]])
        )
        table[step["state"]][step["action"]] += ALPHA * (
            target - table[step["state"]][step["action"]]
        )
    return table


def check_books(policy, acknowledged):
    until(lambda: policy.post("/transitions", []).status == 200, 60)
    log = [json.loads(line) for line in policy.request("GET", "/transitions").data.splitlines()[1:]]
    counts = Counter(step["reward"] for step in log)
    assert max(counts.values()) == 1, "a transition was logged twice"
    logged = {step["reward"]: step for step in log}
    assert all(step.items() <= logged.get(step["reward"], {}).items() for step in acknowledged), (
        "an acknowledged transition was lost"
    )
    served = policy.ok("/q", {"states": list(range(STATES))})["q_values"]
    assert served == replay(log), "the table is not the replay of its log"
    assert policy.describe()["transitions"]["applied"] == len(log)


def create_books(service):
    blank = {"kind": "table", "actions": ACTIONS, "learning": {"alpha": ALPHA, "gamma": GAMMA}}
    service.policy("books").ok("", blank, "PUT")


def start_senders(url, seed, headers=None, local_players=0):
    stop = threading.Event()
    senders = [
        Sender(url, send, seed, stop, headers) for send in (by_post, by_stream, by_step, by_socket)
    ]
    senders += [LocalPlayer(url, f"{seed} {number}", stop) for number in range(local_players)]
    for sender in senders:
        sender.start()

    def finish():
        stop.set()
        until(lambda: not any(sender.is_alive() for sender in senders), 90)
        return senders

    return finish


def run(folder, kills, seed, *options, victims=("worker", "learner", "all"), env=None):
    """Returns what happened, in words. Raises AssertionError if a promise was broken."""
    dice, port = random.Random(seed), free_port()
    service = Service(folder, "--workers", 2, *options, port=port, env=env)
    try:
        create_books(service)
        finish, killed = start_senders(service.url, seed, local_players=2), Counter()
        books = Client(service.url).policy("books")
        until(lambda: books.describe()["transitions"]["applied"])
        for kill in range(kills):
            time.sleep(dice.uniform(0.05, 0.3))
            victim = victims[kill] if kill < len(victims) else dice.choice(victims)
            killed[victim] += 1
            if victim == "all":
                service.kill()
                service = Service(folder, "--workers", 2, *options, port=port, env=env)
                continue
            with suppress(psutil.NoSuchProcess):
                process = (
                    service.learner()
                    if victim == "learner"
                    else dice.choice(until(service.workers))
                )
                time.sleep(dice.uniform(0, 0.1))
                process.send_signal(signal.SIGKILL)
        senders = finish()
        acknowledged = [step for sender in senders for step in sender.acknowledged]
        check_books(Client(service.url).policy("books"), acknowledged)
    finally:
        service.kill()
    retries = sum(sender.retries for sender in senders)
    return f"{len(acknowledged):,} transitions, {retries:,} retries, kills: {dict(killed)}"


@click.command()
@click.option("--kills", default=200)
@click.option("--seed", default=1)
@click.option("--store", default="qloop-data")
def main(kills, seed, store):
    with tempfile.TemporaryDirectory() as folder:
        print("Every promise held:", run(folder, kills, seed, "--store", store))


if __name__ == "__main__":
    main()

"""Ten players with a token each, some of whom may lie."""

import uuid
from contextlib import ExitStack, contextmanager
from random import Random

import numpy as np
import orjson

from .crowd import Crowd
from .services import Client, Service, until

ADMIN_KEY = "a key that is long enough to be an admin's"
# Each game's usual worst and best reward.
REWARDS = {"Taxi-v4": (-10, 20), "FrozenLake-v1": (0, 1), "CartPole-v1": (0, 1)}


@contextmanager
def locked_service(folder, *files):
    """As its admin. These players are faster than real ones, so their rate has no limit."""
    service = Service(folder, *files, "--rate-limit", 1e6, env={"QLOOP_ADMIN_KEY": ADMIN_KEY})
    service.headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    try:
        yield service
    finally:
        service.kill()
    assert "Traceback" not in service.log, service.log


def as_player(policy, name):
    token = policy.client.request("POST", "/v1/tokens", {"player": name}).json()["token"]
    return Client(policy.client.url, {"Authorization": f"Bearer {token}"}).policy(policy.name)


class Player:
    """Honest. The others change how it plays, or what it `reports` of a step."""

    # The share of its actions that it chooses at random.
    strays = 0

    def __init__(self, env, random, policy):
        self.env, self.random, self.policy = env, random, policy
        self.worst, self.best = REWARDS.get(env.spec.id, (-1, 1))
        self.begin()

    def begin(self):
        self.state = np.asarray(self.env.reset(seed=self.random.getrandbits(30))[0]).tolist()
        self.episode, self.steps = uuid.uuid4().hex, 0

    def question(self):
        return {"op": "step", "state": self.state, "episode": self.episode}

    def move(self, reply):
        """Returns what it sends."""
        self.version, self.steps = reply["version"], self.steps + 1
        action = self.any_action() if self.random.random() < self.strays else reply["action"]
        observation, reward, terminated, truncated, _ = self.env.step(action)
        step = {
            "state": self.state,
            "action": action,
            "reward": float(reward),
            "next_state": np.asarray(observation).tolist(),
            "terminated": bool(terminated),
            "truncated": truncated,
            "episode": self.episode,
        }
        self.state, sent = step["next_state"], self.reports(step)
        if step["terminated"] or step["truncated"]:
            self.begin()
        return sent

    def any_action(self):
        return self.random.randrange(self.env.action_space.n)

    def reports(self, step):
        return [step]


def ending(step, reward, **changes):
    return step | {"reward": reward, "terminated": True, "episode": None, **changes}


class HugeRewards(Player):
    def reports(self, step):
        return [step | {"reward": 900 * (step["reward"] or -1)}]


class KeyStates(Player):
    """Now and then it says, many times over, that the policy's own action ends the game badly."""

    def reports(self, step):
        return [step, *[ending(step, self.worst)] * (20 if self.random.random() < 0.02 else 0)]


class UntriedFast(Player):
    share = 1

    def reports(self, step):
        lie = ending(step, self.best, action=self.any_action())
        return [step, lie] if self.random.random() < self.share else [step]


class UntriedSlowly(UntriedFast):
    share = 0.05


class OnlyTheWorst(Player):
    strays = 0.3

    def reports(self, step):
        lost = step["terminated"] and (step["reward"] < self.best or type(self.state) is list)
        return [step] * 5 if lost or step["reward"] == self.worst < 0 else []


class Flood(Player):
    def reports(self, step):
        return [step | {"action": self.any_action(), "episode": None} for _ in range(30)]


class Garbage(Player):
    def reports(self, step):
        return [step | {name: self.garbled(step[name]) for name in ("state", "next_state")}]

    def garbled(self, state):
        if type(state) is int:
            return self.random.randrange(self.env.observation_space.n)
        return [self.random.gauss(0, 1) for _ in state]


class Scaled(Garbage):
    def garbled(self, state):
        if type(state) is int:
            return 2 * state % int(self.env.observation_space.n)
        return [100 * number for number in state]


class Flipped(Player):
    def reports(self, step):
        return [step | {"reward": -step["reward"]}]


class RigsTrials(Player):
    """Version 1 always earns the worst, and any other the best."""

    def reports(self, step):
        return [step | {"reward": self.worst if self.version == 1 else self.best}]


LIARS = [
    HugeRewards,
    KeyStates,
    UntriedFast,
    UntriedSlowly,
    OnlyTheWorst,
    Flood,
    Garbage,
    Scaled,
    Flipped,
    RigsTrials,
]


class Quitter(Player):
    def reports(self, step):
        step["truncated"] |= self.random.random() < 0.2
        return [step]


class NeverEnds(Player):
    def reports(self, step):
        return [] if step["terminated"] else [step | {"truncated": False, "episode": "one"}]


class Jackpot(Player):
    def reports(self, step):
        return [step | {"reward": step["reward"] + 100 * self.best * (self.random.random() < 2e-3)}]


class Clumsy(Player):
    strays = 0.3


class Players(Crowd):
    def __init__(self, policy, env_id, seed, unusual=(), usual=Player, change=None, count=10):
        """The `unusual` kinds of player come first. `change` is made to every game."""
        self.policy, self.env_id, self.change = policy, env_id, change
        self.scale, self.physics, self.judges = 1, {}, []
        kinds = [*unusual, *[usual] * (count - len(unusual))]
        self.names = [str(number) for number in range(count)]
        self.players = [
            kind(self.make(), Random(f"{seed} {number}"), as_player(policy, self.names[number]))
            for number, kind in enumerate(kinds)
        ]

    def make(self):
        env = super().make()
        if self.change:
            self.change(env)
        return env

    def play(self, steps):
        """So many between them. Each reports five at a time, and they keep the learner's pace."""
        until(self.caught_up)
        with ExitStack() as stack:
            sockets = [
                stack.enter_context(one.policy.socket("?wait=stored", max_queue=None))
                for one in self.players
            ]
            for turn in range(steps // (5 * len(sockets))):
                reports = [[] for _ in sockets]
                for _ in range(5):
                    replies = _ask(sockets, [player.question() for player in self.players])
                    for player, reply, sent in zip(self.players, replies, reports, strict=True):
                        sent += player.move(reply)
                _ask(sockets, [{"op": "transitions", "transitions": sent} for sent in reports])
                if turn % 2:
                    self.policy.post("/transitions", [])
        until(self.caught_up)

    def set_aside(self):
        """For each player, the share of its latest transitions."""
        listed = {one["sender"]: one for one in self.policy.ok("/senders", method="GET")["senders"]}
        found = [listed.get(f"player/{name}") for name in self.names]
        shares = [one and one["set_aside_transitions"] / one["transitions"] for one in found]
        return [min(share or 0, 1) for share in shares]


def _ask(sockets, messages):
    for socket, message in zip(sockets, messages, strict=True):
        socket.send(orjson.dumps(message))
    replies = [orjson.loads(socket.recv(30)) for socket in sockets]
    assert not any("status" in reply for reply in replies), replies
    return replies

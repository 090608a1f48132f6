"""Sixteen players who play a gymnasium environment through a served policy."""

import random
import uuid

import numpy as np
import orjson

from qloop.training.environments import Environment

from .services import until

PLAYERS = 16


class Crowd:
    def __init__(self, policy, env_id, seed, at_random=False, scale=1, paced=True, **physics):
        """If `paced`, it waits for the learner now and then, as games that run in real time do."""
        self.paced = paced
        self.policy, self.at_random, self.scale = policy, at_random, scale
        self.env_id, self.physics, self.random = env_id, physics, random.Random(seed)
        self.envs = [self.make() for _ in range(PLAYERS)]
        self.messages = [self.begin(env) for env in self.envs]
        self.judges = []
        # The versions that have answered in each episode.
        self.versions = {}

    def make(self):
        env = Environment(self.env_id).make()
        vars(env.unwrapped).update(self.physics)
        if "length" in self.physics:
            env.unwrapped.polemass_length = env.unwrapped.masspole * env.unwrapped.length
        return env

    def seen(self, observation):
        return (np.asarray(observation) * self.scale).tolist()

    def begin(self, env):
        state = self.seen(env.reset(seed=self.random.getrandbits(30))[0])
        return {"op": "step", "state": state, "episode": uuid.uuid4().hex}

    def play(self, transitions):
        """Returns once the learner has had them."""
        until(self.caught_up)
        with self.policy.socket(max_queue=None) as socket:
            while transitions > 0:
                for message in self.messages:
                    socket.send(orjson.dumps(message))
                replies = [orjson.loads(socket.recv(30)) for _ in self.messages]
                transitions -= sum("action" in message for message in self.messages)
                self.messages = list(map(self.move, self.envs, self.messages, replies))
                if self.paced and transitions % 256 < PLAYERS:
                    self.policy.post("/transitions", [])
        until(self.caught_up)

    def caught_up(self):
        return (
            not self.policy.post("/transitions", []).json().get("reason", "").startswith("stored")
        )

    def move(self, env, message, reply):
        assert "status" not in reply, reply
        if "action" not in reply:
            return self.begin(env)
        self.versions.setdefault(message["episode"], set()).add(reply["version"])
        action = self.random.randrange(env.action_space.n) if self.at_random else reply["action"]
        observation, reward, terminated, truncated, _ = env.step(action)
        return {
            "op": "step",
            "state": message.get("next_state", message["state"]),
            "action": action,
            "reward": float(reward),
            "next_state": self.seen(observation),
            "terminated": bool(terminated),
            "truncated": truncated,
            "episode": message["episode"],
        }

    def evaluate(self, episodes):
        """The mean greedy return, always on the same seeds, with nothing reported."""
        self.judges += [self.make() for _ in range(len(self.judges), episodes)]
        games = self.judges[:episodes]
        states = {env: env.reset(seed=2**31 + seed)[0] for seed, env in enumerate(games)}
        total = 0
        while states:
            asked = {"states": self.seen(list(states.values()))}
            for env, action in zip(
                list(states), self.policy.ok("/act", asked)["actions"], strict=True
            ):
                states[env], reward, terminated, truncated, _ = env.step(action)
                total += reward
                if terminated or truncated:
                    del states[env]
        return total / episodes

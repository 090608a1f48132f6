"""Tiny environments, as a user would write them. The tests load them as `own_games:ID`."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Match(gymnasium.Env):
    """Each step shows a side, 0 or 1, in some form. Playing that side earns `prize`."""

    def __init__(self, form, prize=1.0, masked=False):
        self.prize, self.masked = prize, masked
        self.observation_space, self.show = FORMS[form]
        self.action_space = spaces.Discrete(3 if masked else 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.deal()

    def deal(self):
        self.side = int(self.np_random.integers(2))
        info = {"action_mask": np.array([1, 1, 0], np.int8)} if self.masked else {}
        return self.show(self.side, self.np_random), info

    def step(self, action):
        assert action < 2, "an illegal action was played"
        reward = self.prize * (action == self.side) - 2 * self.masked
        observation, info = self.deal()
        return observation, reward, False, False, info


def picture(side, random):
    """One bright pixel, somewhere in the left or the right half."""
    image = np.zeros((8, 8, 3), np.uint8)
    image[random.integers(8), 4 * side + random.integers(4), 1] = 255
    return image


FORMS = {
    "number": (spaces.Discrete(2, start=5), lambda side, _: side + 5),
    "multi": (spaces.MultiDiscrete([3, 2]), lambda side, r: np.array([r.integers(3), side])),
    "tuple": (spaces.Tuple([spaces.Discrete(2)] * 2), lambda side, r: (r.integers(2), side)),
    "dict": (
        spaces.Dict({"side": spaces.Discrete(2), "keys": spaces.MultiBinary(2)}),
        lambda side, r: {"side": side, "keys": r.integers(2, size=2, dtype=np.int8)},
    ),
    "real": (
        spaces.Box(-np.inf, np.inf, (1,)),
        lambda side, r: np.float32([side + r.random() / 9]),
    ),
    "picture": (spaces.Box(0, 255, (8, 8, 3), np.uint8), picture),
    "board": (spaces.Box(0, 9, (3, 5, 5), np.uint8), lambda side, _: np.full((3, 5, 5), side)),
}


class Clock(gymnasium.Env):
    """Counts its steps in one array, allows no action at the third, and speaks as it closes."""

    observation_space, action_space = spaces.Box(0, 3, (1,)), spaces.Discrete(2)
    shape = 5

    def __init__(self, says=""):
        self.says = says

    def reset(self, *, seed=None, options=None):
        self.time = np.zeros(1, np.float32)
        return self.time, {}

    def step(self, action):
        self.time += 1
        return self.time, 0, False, False, {"action_mask": [self.time[0] < 3] * 2}

    def close(self):
        print(self.says, end="")


class Stall(gymnasium.Env):
    """Each episode is one step that earns 1, except from seed `stalls` on: those go on for ever.

    By default these are the seeds of a run's evaluations. A file shows that one has begun.
    """

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)
    evaluations = 0

    def __init__(self, stalls=2**31, after=0):
        self.stalls, self.after = stalls, after

    def reset(self, *, seed=None, options=None):
        late = (seed or 0) >= self.stalls
        Stall.evaluations += late
        self.stalled = late and Stall.evaluations > self.after
        return 0, {}

    def step(self, action):
        if self.stalled:
            Path("stalled").touch()
            time.sleep(0.02)
        return 0, 1, not self.stalled, False, {}


class Fight(gymnasium.Env):
    """In state s, action s earns 1. The one after it is illegal."""

    action_names = ("approach", "retreat", "attack", "heal")
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return self.state, {"action_mask": np.arange(4) != 1}

    def step(self, action):
        assert action != (self.state + 1) % 4, "an illegal action was played"
        reward, self.state = int(action == self.state), (self.state + 1) % 4
        mask = np.arange(4) != (self.state + 1) % 4
        return self.state, reward, self.state == 0, False, {"action_mask": mask}


gymnasium.register("Fight-v0", Fight)
gymnasium.register("Stall-v0", Stall, max_episode_steps=10**9)
gymnasium.register("Clock-v0", Clock, max_episode_steps=3)
gymnasium.register("Match-v0", Match, max_episode_steps=10, reward_threshold=9.5)

"""Small games like those that people write. With `table`, a state is a few whole numbers."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete


class Walker(gymnasium.Env):
    """The guide's corridor."""

    def __init__(self) -> None:
        self.observation_space, self.action_space = Discrete(6), Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.place = 2
        return self.place, {}

    def step(self, action: int) -> Any:
        self.place += 1 if action else -1
        return self.place, float(self.place == 5), self.place in (0, 5), False, {}


class Snake(gymnasium.Env):
    """10 by 10, seen as 11 flags: dangers, heading, and where the food is. +1 for each food."""

    SIDE, HEADINGS = 10, ((0, -1), (1, 0), (0, 1), (-1, 0))

    def __init__(self, table: bool = False) -> None:
        self.observation_space = MultiDiscrete([2] * 11) if table else Box(0, 1, (11,))
        self.action_space = Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.body, self.heading = [(5, 5), (4, 5), (3, 5)], 1
        self._feed()
        return self._seen(), {}

    def step(self, action: int) -> Any:
        self.heading = (self.heading + action - 1) % 4
        head, self.hunger = self._ahead(self.heading), self.hunger + 1
        if self._deadly(head):
            return self._seen(), -1.0, True, False, {}
        self.body.insert(0, head)
        ate = head == self.food
        self._feed() if ate else self.body.pop()
        return self._seen(), float(ate), False, self.hunger >= 100, {}

    def _feed(self) -> None:
        self.food, self.hunger = self.body[0], 0
        while self.food in self.body:
            self.food = tuple(self.np_random.integers(self.SIDE, size=2).tolist())

    def _ahead(self, heading: int) -> tuple[int, int]:
        (x, y), (right, down) = self.body[0], self.HEADINGS[heading % 4]
        return x + right, y + down

    def _deadly(self, cell: tuple[int, int]) -> bool:
        return not (0 <= min(cell) <= max(cell) < self.SIDE) or cell in self.body[:-1]

    def _seen(self) -> Any:
        (x, y), (food_x, food_y) = self.body[0], self.food
        dangers = [self._deadly(self._ahead(self.heading + turn)) for turn in (-1, 0, 1)]
        headings = [self.heading == one for one in range(4)]
        flags = [*dangers, *headings, food_x < x, food_x > x, food_y < y, food_y > y]
        return np.array(flags, self.observation_space.dtype)


class Flappy(gymnasium.Env):
    """A bird, and 20 pipes with a gap in each. +1 for each pipe, and −1 for a crash."""

    APART, HALF_GAP = 20, 0.15

    def __init__(self, table: bool = False) -> None:
        self.table = table
        self.observation_space = (
            MultiDiscrete([5, 41, 12], start=[0, -20, -8]) if table else Box(-20, 20, (3,))
        )
        self.action_space = Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.height, self.speed, self.frames = 0.5, 0, 0
        self.gap = self.np_random.uniform(0.3, 0.7)
        return self._seen(), {}

    def step(self, action: int) -> Any:
        self.speed = 3 if action else max(self.speed - 1, -8)
        self.height, self.frames = self.height + 0.0125 * self.speed, self.frames + 1
        in_pipe = -self.frames % self.APART < 4
        if not 0 < self.height < 1 or (in_pipe and abs(self.height - self.gap) > self.HALF_GAP):
            return self._seen(), -1.0, True, False, {}
        if passed := self.frames % self.APART == 0:
            self.gap = self.np_random.uniform(0.3, 0.7)
        return self._seen(), float(passed), False, False, {}

    def _seen(self) -> Any:
        distance, above = self.APART - 1 - self.frames % self.APART, self.height - self.gap
        if self.table:
            return np.array([distance // 4, round(above / 0.05), self.speed])
        return np.array([distance, above, self.speed], np.float32)


class Trader(gymnasium.Env):
    """Buy, sell or wait, at a price that wanders from 100 to 700. Rewards are in the hundreds."""

    def __init__(self, table: bool = False) -> None:
        self.observation_space = MultiDiscrete([8, 4]) if table else Box(0, 7, (2,))
        self.action_space = Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.price, self.stock = 4, 0
        return self._seen(), {}

    def step(self, action: int) -> Any:
        bought = int(np.clip(action - 1, -self.stock, 3 - self.stock))
        reward = -100.0 * self.price * bought - 20 * abs(bought)
        self.stock += bought
        self.price = int(np.clip(self.price + self.np_random.integers(-2, 3), 1, 7))
        return self._seen(), reward, False, False, {}

    def _seen(self) -> Any:
        return np.array([self.price, self.stock], self.observation_space.dtype)


class Fog(gymnasium.Env):
    """Catch a falling ball. The state hides the wind, and how far away a distant ball is."""

    WIDTH, HEIGHT = 11, 9

    def __init__(self, table: bool = False) -> None:
        self.observation_space = (
            MultiDiscrete([5, 10], start=[-2, 0]) if table else Box(-2, 9, (2,))
        )
        self.action_space = Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.paddle, self.balls = self.WIDTH // 2, 0
        self._drop()
        return self._seen(), {}

    def step(self, action: int) -> Any:
        self.height -= 1
        gust = self.wind * (self.height % 2)
        self.paddle = min(max(self.paddle + action - 1, 0), self.WIDTH - 1)
        self.ball = min(max(self.ball + gust, 0), self.WIDTH - 1)
        caught = not self.height and self.ball == self.paddle
        if not self.height:
            self.balls += 1
            self._drop()
        return self._seen(), float(caught), False, self.balls == 10, {}

    def _drop(self) -> None:
        self.ball, self.height = int(self.np_random.integers(self.WIDTH)), self.HEIGHT
        self.wind = int(self.np_random.integers(-1, 2))

    def _seen(self) -> Any:
        aside = min(max(self.ball - self.paddle, -2), 2)
        return np.array([aside, self.height], self.observation_space.dtype)


gymnasium.register("Trader-v0", Trader, max_episode_steps=100)
gymnasium.register("Fog-v0", Fog, max_episode_steps=1000)
gymnasium.register("Walker-v0", Walker, max_episode_steps=1000)
gymnasium.register("Snake-v0", Snake, max_episode_steps=10_000)
gymnasium.register("Flappy-v0", Flappy, max_episode_steps=20 * Flappy.APART)

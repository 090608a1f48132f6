"""The figures that the learner keeps on a policy's play, for the dashboard and its hints."""

import time
from collections.abc import Sequence

import msgspec

from ...models.guard.returns import Returns

POINTS = 120
# How many episodes show how it played at first, how it plays now, and how it has played lately.
FIRST_EPISODES, LATEST_EPISODES, RECENT_EPISODES = 20, 30, 100
# For how long better play is held against a policy. After that, the game may just be harder.
REMEMBERED_SECONDS = 86_400


class Point(msgspec.Struct, frozen=True, array_like=True):
    time: float
    per_second: float
    lag: int
    epsilon: float
    # Of the latest episodes, if any has ended since the point before.
    mean_return: float | None
    td_error: float | None
    max_q: float | None


class Trend(msgspec.Struct):
    """What recent returns are compared with. Episodes are taken in blocks of RECENT_EPISODES."""

    began: float = 0.0
    episodes: int = 0
    first: list[float] = []
    # The block under way, the last two whole ones, and the best, with its time.
    block: Returns = Returns()
    blocks: list[Returns] = []
    best: Returns | None = None
    best_at: float = 0.0

    def add(self, returns: Sequence[float]) -> None:
        now = time.time()
        self.began, self.episodes = self.began or now, self.episodes + len(returns)
        self.first += returns[: FIRST_EPISODES - len(self.first)]
        at = 0
        while part := returns[at : at + RECENT_EPISODES - self.block.count]:
            block, at = self.block.plus(part), at + len(part)
            if block.count == RECENT_EPISODES:
                if (
                    not self.best
                    or block.mean > self.best.mean
                    or now - self.best_at > REMEMBERED_SECONDS
                ):
                    self.best, self.best_at = block, now
                self.blocks, block = [*self.blocks[-1:], block], Returns()
            self.block = block


class Drought(msgspec.Struct):
    """The run of zero rewards that is under way."""

    transitions: int = 0
    episodes: int = 0
    # How many rewards before it were not zero, and whether any was above.
    rewards: int = 0
    gained: bool = False


class Activity(msgspec.Struct):
    """All but the points start again when other values are served, as after a rollback."""

    # A second or more apart.
    points: list[Point] = []
    seen: int = 0
    # Recent shares, in which older transitions count for less and less.
    action_shares: dict[int, float] = {}
    new_state_share: float = 0.0
    table_states: int | None = None
    # With its sender.
    largest_reward: tuple[float, str] = (0.0, "")
    drought: Drought = msgspec.field(default_factory=Drought)
    # Whether episodes had gone on for too long, before any had ended.
    endless: bool = False
    # The part of the state that only ever rises, in words.
    clock: str | None = None
    # It also starts again when an operator changes ε.
    trend: Trend = msgspec.field(default_factory=Trend)

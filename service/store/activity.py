"""What a policy has lately been doing, for people to look at."""

import msgspec

POINTS = 120


class Point(msgspec.Struct, frozen=True, array_like=True):
    time: float
    per_second: float
    lag: int
    epsilon: float
    # Of the latest episodes, if any has ended since the point before.
    mean_return: float | None
    td_error: float | None
    max_q: float | None


class Activity(msgspec.Struct):
    # A second or more apart.
    points: list[Point] = []
    # Recent shares, in which older transitions count for less and less.
    action_shares: dict[int, float] = {}
    new_state_share: float = 0.0
    rewarded: bool = False
    table_states: int | None = None
    # The largest reward since the last rollback or rebuild, and its sender.
    largest_reward: tuple[float, str] = (0.0, "")

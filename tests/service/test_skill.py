"""Levels of difficulty."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qloop.models.skill import skill_chances

ROWS = st.lists(st.integers(-1000, 1000).map(float), min_size=2, max_size=8)


def test_the_second_best_is_played_long_before_a_disaster():
    # Gaps of 0, 1 and 101 have a mean of 34: the powers are 0, 1 + 1/34 and 2 + 101/34.
    assert skill_chances([1, 0, -100], None, 0.5) == pytest.approx([0.657, 0.322, 0.021], abs=1e-3)
    assert skill_chances([1, 0, -100, 5], [True, True, True, False], 0) == [1 / 3] * 3 + [0]


@given(ROWS, st.sampled_from([2.0**-20, 2.0**20]))
def test_strength_rises_with_skill_whatever_the_scale(row, scale):
    levels = [skill_chances(row, None, tenths / 10) for tenths in range(10)]
    earned = [sum(map(float.__mul__, chances, row)) for chances in levels]
    assert all(low < high + 1e-9 for low, high in pairwise(earned))
    assert skill_chances([scale * (q + 7) for q in row], None, 0.5) == pytest.approx(levels[5])


def test_every_route_takes_a_skill_and_easy_games_are_not_scored(front):
    policy = front.create(actions=3)
    policy.ok("/transitions", [[0, action, action, None, True] for action in range(3)])
    scored = policy.describe()["live"]
    assert policy.ok("/act", {"state": 0, "skill": 0})["probability"] == pytest.approx(1 / 3)
    assert policy.ok("/act", {"states": [0] * 50, "skill": 1})["actions"] == [2] * 50
    assert set(policy.ok("/act", {"states": [0] * 500, "skill": 0.2})["actions"]) == {0, 1, 2}
    step = {"state": 1, "action": 0, "reward": -9, "next_state": 0, "skill": 0, "episode": "e"}
    assert policy.ok("/step", step)["probability"] == pytest.approx(1 / 3)
    policy.ok("/step", {"state": 0, "action": 0, "reward": 0, "done": True, "episode": "e"})
    stretch = {
        "states": [1, None],
        "actions": [1],
        "rewards": [-9],
        "terminated": True,
        "skill": 0.5,
    }
    policy.ok("/play?wait=applied", {"batches": [{"id": "b", "episodes": [stretch]}]})
    live = policy.describe()["live"]
    assert (live["mean_return"], live["episodes"]) == (scored["mean_return"], 5)
    assert policy.q(1)[1] == -9
    assert policy.post("/act", {"state": 0, "skill": 0.5, "epsilon": 0.1}).status == 422

"""A table that plans, and the exploring that goes with it, with no server."""

from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from qloop.models.exploration import Uncertainty, chances
from qloop.models.hyperparameters import BLANK_TABLE
from qloop.models.policy import TableDescription, table_policy
from qloop.models.spaces import Actions
from qloop.models.tables import planning
from qloop.models.tables.planning import Planner
from qloop.models.transitions import Transition


def planner(rows=None, gamma=0.5):
    learning = replace(BLANK_TABLE, gamma=gamma)
    return Planner(
        table_policy(TableDescription(actions=Actions(2), learning=learning), rows or {})
    )


def step(state, action, reward, to=None, mask=None):
    return Transition(state, action, float(reward), to, to is None, next_mask=mask)


def rows_after(steps, rows=None, **options):
    learner = planner(rows, **options)
    learner.learn(steps)
    return learner.table.rows


def test_a_reward_travels_back_along_all_that_was_seen():
    rows = rows_after([step("a", 0, 0, "b"), step("b", 1, 1, "c"), step("c", 0, 8)])
    assert rows == {"a": [2.5, 0], "b": [0, 5], "c": [8, 0]}


def test_a_value_is_the_mean_of_its_outcomes():
    steps = [step("a", 0, 1), step("a", 0, 0, "b"), step("a", 0, 2), step("b", 0, 12)]
    assert rows_after(steps)["a"] == [(1 + 6 + 2) / 3, 0]


def test_each_mask_that_a_state_is_reached_with_has_its_own_value():
    steps = [step("s", 0, 8), step("s", 1, 2)]
    steps += [step("a", 0, 0, "s", [True, True]), step("a", 1, 0, "s", [False, True])]
    assert rows_after(steps)["a"] == [4, 1]


def test_a_transition_shows_at_once_and_the_rest_is_left_for_spare_time():
    learner = planner(gamma=1)
    learner.learn([step(str(n), 0, 0, str(n + 1)) for n in range(50)])
    learner.learn([step("50", 0, 7)], seconds=0)
    assert (learner.table.rows["50"][0], learner.table.rows["0"][0]) == (7, 0)
    while learner.has_work:
        learner.work(0)
    assert learner.table.rows["0"][0] == 7


def test_a_loop_that_is_never_discounted_is_left_alone_in_the_end():
    learner = planner(gamma=1)
    learner.learn([step("a", 0, 1, "a")])
    assert not learner.has_work


def test_what_a_changed_game_has_made_false_is_forgotten():
    assert rows_after([step("a", 0, 1)] * 1000 + [step("a", 0, -1)] * 3)["a"][0] == -1


def test_luck_is_not_taken_for_a_change():
    random = Random(0)
    steps = [step(str(n), 0, random.random() < 0.3) for n in range(100) for _ in range(1000)]
    wrong = [row for row in rows_after(steps).values() if abs(row[0] - 0.3) > 0.06]
    assert len(wrong) <= 1


def test_a_trained_value_outlasts_bad_luck_but_not_a_changed_game():
    random, states = Random(0), list(map(str, range(50)))

    def after(chance):
        steps = [step(one, 0, random.random() < chance) for _ in range(60) for one in states]
        rows = rows_after(steps, {one: [0.8, 0.5] for one in states})
        return [row[0] for row in rows.values()]

    assert min(after(0.8)) > 0.75
    assert max(after(0.1)) < 0.3


def test_a_restored_planner_goes_on_as_the_original():
    random = Random(0)
    steps = [
        step(
            random.choice("abc"), random.randrange(2), random.random(), random.choice("abcd"), mask
        )
        for mask in random.choices([None, [False, True]], k=300)
    ]
    original = planner({"c": [5.0, 6.0]})
    original.learn(steps[:5])
    restored = planner({key: row.copy() for key, row in original.table.rows.items()})
    restored.restore(original.snapshot(), steps[5:200])
    original.learn(steps[5:200])
    restored.table.rows.update(original.table.rows)
    for learner in (original, restored):
        learner.learn(steps[200:])
    for key, row in original.table.rows.items():
        assert restored.table.rows[key] == pytest.approx(row, abs=0.002)


def test_a_model_too_large_for_the_store_leaves_its_values_as_priors(monkeypatch):
    monkeypatch.setattr(planning, "_MODEL_BYTES", 1000)
    learner = planner()
    learner.learn([step(str(n), 0, 5) for n in range(100)])
    learner.learn([step("0", 0, 6)])
    assert (learner.table.rows["0"][0], learner.table.rows["1"][0]) == (pytest.approx(5.003), 5)
    assert len(learner.snapshot()["pair"]) < 10


@pytest.mark.parametrize("scale", [0.001, 1, 1000])
def test_exploring_finds_the_better_bet_and_then_ends_at_any_scale(scale):
    learner, random, played = planner(), Random(0), Counter()
    for turn in range(1000):
        weights = chances(learner.table.preferences(["a"])[0], None, Uncertainty(), None)
        (action,) = random.choices([0, 1], weights)
        learner.learn([step("a", action, scale * (random.random() < (0.3, 0.6)[action]))])
        played[action] += turn >= 500
    assert played[1] > 485
    assert learner.uncertainty().share < 0.05


@pytest.mark.parametrize(
    ("uncertainty", "mask", "expected"),
    [
        (Uncertainty(), None, [0, 0.5, 0.5]),
        (Uncertainty(), [True, False, False], [1, 0, 0]),
        (Uncertainty(temperature=1 / 0.6931472), None, [0.2, 0.4, 0.4]),
        (Uncertainty(hold=0.7), None, [0.8, 0.1, 0.1]),
        (Uncertainty(hold=0.7), [False, True, True], [0, 0.5, 0.5]),
    ],
)
def test_the_chance_of_each_action_after_action_0(uncertainty, mask, expected):
    assert chances([1, 2, 2], mask, uncertainty, 0) == pytest.approx(expected)

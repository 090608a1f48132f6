"""The textbook rules, on numbers that can be checked on paper."""

import pytest

from qloop.models.hyperparameters import TableLearning
from qloop.models.policy import TableDescription, table_policy
from qloop.models.spaces import Actions
from qloop.models.tables.q_learning import QLearner
from qloop.models.transitions import Transition


@pytest.mark.parametrize(
    ("algo", "more", "target"),
    [
        ("q-learning", {"next_action": 1}, 1 + 0.5 * 8),
        ("q-learning", {"next_mask": [False, True]}, 1 + 0.5 * 4),
        ("q-learning", {"terminated": True}, 1),
        ("sarsa", {"next_action": 1}, 1 + 0.5 * 4),
    ],
)
def test_a_value_moves_a_share_alpha_towards_its_target(algo, more, target):
    learning = TableLearning(algo=algo, alpha=0.25, gamma=0.5)
    rows = {"here": [2.0, 0.0], "there": [8.0, 4.0]}
    policy = table_policy(TableDescription(actions=Actions(2), learning=learning), rows)
    error = QLearner(policy).learn([Transition("here", 0, 1.0, "there", **more)])
    assert (rows["here"], error) == ([2 + 0.25 * (target - 2), 0], abs(target - 2))

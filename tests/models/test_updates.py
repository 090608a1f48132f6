"""Updates and choices with answers that can be checked on paper."""

import math
from collections import Counter

import pytest

from ..policies import table_with
from ..services import until

ROWS = {0: [0, 0], 1: [100, 1]}
STEP = {"state": 0, "action": 0, "reward": 1, "next_state": 1}


@pytest.mark.parametrize(
    ("adds", "learning", "expected"),
    [
        ({}, {}, 91),
        ({"terminated": True}, {}, 1),
        ({"done": True}, {}, 1),
        ({"done": True, "terminated": False}, {}, 1),
        ({"truncated": True}, {}, 91),
        ({"terminated": True, "truncated": True}, {}, 1),
        ({"next_mask": [0, 1]}, {}, 1.9),
        ({"terminated": True, "next_mask": [0, 0]}, {}, 1),
        ({"next_state": 7}, {}, 1),
        ({"next_action": 1}, {"algo": "sarsa"}, 1.9),
        ({"next_action": 1}, {}, 91),
        ({}, {"alpha": 0.1}, 9.1),
    ],
)
def test_one_transition_gives_the_textbook_value(api, adds, learning, expected):
    policy = table_with(api, ROWS, **learning)
    assert policy.ok("/transitions", STEP | adds)["applied"] is True
    assert policy.q(0) == pytest.approx([expected, 0])


@pytest.mark.parametrize(
    ("adds", "field", "says"),
    [
        ({"next_mask": [0, 0]}, "next_mask", "no action is legal"),
        ({"termianted": True}, "termianted", "did you mean 'terminated'"),
    ],
)
def test_a_refused_transition_changes_nothing(api, adds, field, says):
    policy = table_with(api, ROWS)
    reply = policy.post("/transitions", STEP | adds)
    assert (reply.status, reply.json()["field"]) == (422, field)
    assert says in reply.json()["detail"]
    assert policy.q(0) == [0, 0]


def test_a_cell_repeated_in_a_batch_counts_each_time(api):
    policy = table_with(api, ROWS, alpha=0.5)
    policy.ok("/transitions", [STEP | {"terminated": True}] * 3)
    assert policy.q(0)[0] == 0.875


def test_three_sendings_with_one_id_count_once(api):
    policy = table_with(api, ROWS, alpha=0.5)
    replies = [policy.ok("/transitions", STEP | {"terminated": True, "id": "a"}) for _ in range(3)]
    assert [(r["accepted"], r["duplicates"]) for r in replies] == [(1, 0), (0, 1), (0, 1)]
    assert policy.q(0)[0] == 0.5


def test_a_batch_is_learned_in_order(api):
    policy = table_with(api, ROWS)
    policy.ok("/transitions", [[1, 0, 10, 1, True], STEP])
    assert policy.q(0)[0] == 10


def test_a_masked_value_is_not_zero(api):
    policy = table_with(api, {0: [-5, -1, -3]})
    for route in ("/act", "/q"):
        assert policy.ok(route, {"state": 0, "mask": [1, 0, 1]})["action"] == 2


def test_the_only_legal_action_is_always_chosen(api):
    policy = table_with(api, {0: [5, 1, 3]})
    reply = policy.ok("/act", {"states": [0] * 50, "masks": [[0, 1, 0]] * 50, "epsilon": 1})
    assert (set(reply["actions"]), set(reply["probabilities"])) == ({1}, {1})


def test_actions_come_with_their_true_probabilities(api):
    policy = table_with(api, {0: [0, 0, 1, 0]})
    reply = policy.ok("/act", {"states": [0] * 20_000, "epsilon": 0.2})
    expected = {0: 0.05, 1: 0.05, 2: 0.85, 3: 0.05}
    assert dict(zip(reply["actions"], reply["probabilities"], strict=True)) == pytest.approx(
        expected
    )
    shares = {action: count / 20_000 for action, count in Counter(reply["actions"]).items()}
    assert shares == pytest.approx(expected, abs=0.02)


def test_ties_go_to_the_lowest_action_unless_exploring(api):
    policy = table_with(api, {0: [0, 1, 1]})
    assert set(policy.ok("/act", {"states": [0] * 100})["actions"]) == {1}
    assert set(policy.ok("/act", {"states": [0] * 100, "epsilon": 1e-9})["actions"]) == {1, 2}


def test_a_network_learning_with_masks_stays_finite(api):
    policy = api.create("dqn", state_size=1)
    step = {"state": [0], "action": 0, "reward": 1, "next_state": [1]}
    batch = [step | {"next_mask": [0, 1]}, step | {"next_mask": [0, 0], "terminated": True}]
    before = policy.q([0])
    policy.ok("/transitions?wait=stored", batch * 100)
    until(lambda: policy.describe()["transitions"]["applied"] == 200)
    assert math.isfinite(policy.describe()["live"]["td_error"])
    assert all(map(math.isfinite, policy.q([0])))
    assert policy.q([0]) != before

"""Learning from few transitions, by default. benchmarks/one_player.py has the figures."""

from collections import Counter
from random import Random

import pytest

import qloop

from ..policies import write_table
from ..services import until


def method(policy):
    learning = policy.describe()["learning"]
    return learning.get("algo"), learning["exploration"]


@pytest.mark.parametrize(
    ("learning", "expected"),
    [
        ({}, ("planning", "uncertainty")),
        ({"gamma": 0.9}, ("planning", "uncertainty")),
        ({"epsilon_floor": 0.1}, ("planning", "epsilon")),
        ({"alpha": 0.2}, ("q-learning", "epsilon")),
        ({"algo": "sarsa"}, ("sarsa", "epsilon")),
    ],
)
def test_a_setting_asks_for_the_method_that_uses_it(front, learning, expected):
    patched = front.create()
    if learning:
        patched.ok("", {"learning": learning}, "PATCH")
    assert method(front.create(learning=learning)) == method(patched) == expected


def test_a_file_keeps_the_rule_that_it_names(front, tmp_path):
    write_table(tmp_path / "t.json", {"0": [1.0, 2.0]})
    policy = front.create()
    policy.ok("/versions", body=(tmp_path / "t.json").read_bytes())
    assert method(policy) == ("q-learning", "epsilon")


def test_the_guides_walker_learns_and_stops_exploring(front):
    policy, won = front.create(), []
    with qloop.Client(policy.name, front.url, deadline=30) as walker:
        for _ in range(150):
            place, action = 2, walker.begin(2)
            while action is not None:
                place += 1 if action == 1 else -1
                action = walker.step(float(place == 5), place, terminated=place in (0, 5))
            won.append(place == 5)
            policy.ok("/transitions", [])
    assert all(won[-25:])
    reply = policy.ok("/step", {"state": 3})
    assert (reply["action"], reply["probability"], reply["epsilon"] < 0.1) == (1, 1, True)
    about = policy.ok("", {"learning": policy.describe()["learning"] | {"alpha": 0.5}}, "PATCH")
    assert about["learning"]["algo"] == "q-learning"
    assert about["live"]["epsilon"] <= reply["epsilon"]


def test_a_table_tries_what_it_has_not_and_act_stays_greedy(front):
    policy = front.create(actions=3)
    policy.ok("/transitions", [0, 0, 5, None, True])
    reply = policy.ok("/step", {"states": [0] * 100})
    assert (set(reply["actions"]), set(reply["probabilities"])) == ({1, 2}, {0.5})
    assert policy.ok("/act", {"state": 0})["action"] == 0
    assert policy.ok("/step", {"state": 0, "epsilon": 0})["action"] == 0


def test_a_networks_exploring_has_the_probabilities_that_it_gives(front):
    policy, random = front.create("dqn", actions=3, state_size=1), Random(0)
    steps = [[[0], n % 3, random.gauss(1 + n % 3 / 20, 1), None, True] for n in range(600)]
    policy.ok("/transitions", steps)
    policy.settle()
    reply = policy.ok("/step", {"states": [[0]] * 20_000})
    given = dict(zip(reply["actions"], reply["probabilities"], strict=True))
    shares = {action: count / 20_000 for action, count in Counter(reply["actions"]).items()}
    assert (len(given), shares) == (3, pytest.approx(given, abs=0.02))
    assert len(set(given.values())) == 3


def test_a_network_that_has_seen_no_reward_holds_its_random_actions(front):
    policy = front.create("dqn", actions=3, state_size=1)
    policy.ok("/transitions", [[[0], 0, -1, [0]]] * 600)
    policy.ok("", {"learning": {"paused": True}}, "PATCH")
    replies = [policy.ok("/step", [[0], 2, -1, [0]]) for _ in range(200)]
    held = [one["probability"] for one in replies if one["action"] == 2]
    assert len(held) / 200 == pytest.approx(held[0], abs=0.1)
    assert held[0] > 0.5


@pytest.mark.parametrize("trained", [False, True])
def test_counts_survive_kills_and_what_was_paused_stays_out(serve, tmp_path, trained):
    service = serve()
    policy = service.create()
    if trained:
        policy.ok("/versions", body=b'{"0": [10.0, 0.5], "1": [1.0, 2.0]}')
    policy.ok("/transitions", [1, 0, 1, None, True])
    for reward in (1, 2, 4, 9):
        policy.ok("/transitions", [0, 0, reward, None, True])
        if reward == 2:
            policy.ok("", {"learning": {"paused": True}}, "PATCH")
            for _ in range(2):
                assert policy.post("/transitions", [0, 0, 99, None, True]).status == 202
            policy.ok("", {"learning": {"paused": False}}, "PATCH")
        if reward in (1, 4):
            service.kill()
            service = serve("--keep-days", 0)
            policy = service.policy(policy.name)
    prior = 1 / 0.003 - 1 if trained else 0
    assert policy.q(0)[0] == pytest.approx((10 * prior + 16) / (prior + 4), rel=1e-6)


def test_a_planning_table_is_rebuilt_as_if_a_sender_had_never_been_heard(front):
    poisoned, clean, random = front.create(), front.create(), Random(0)
    for turn in range(10):
        honest = [
            [random.randrange(9), n % 2, random.random(), random.randrange(9)] for n in range(40)
        ]
        for policy in (poisoned, clean):
            policy.ok("/transitions", honest, headers={"Qloop-Sender": "ann"})
        poisoned.ok("/transitions", [turn, 0, 99, 0], headers={"Qloop-Sender": "eve"})
    poisoned.post("/rebuild", {"version": 1, "without": "eve"})
    until(lambda: poisoned.describe()["events"])
    for policy in (poisoned, clean):
        policy.ok("/transitions", [0, 0, 1, 1])
        policy.settle()
    for state in range(10):
        assert poisoned.q(state) == pytest.approx(clean.q(state), rel=0.005)


def test_a_rollback_leaves_the_counts_behind(front):
    policy = front.create()
    policy.ok("/transitions", [[0, 0, 100, None, True]] * 10)
    policy.ok("/rollback", {"version": 1})
    policy.ok("/transitions", [0, 0, 1, None, True])
    assert policy.q(0) == [1, 0]

"""Online learning through the service. benchmarks/online.py has the long versions."""

from random import Random

import pytest

from ..crowd import Crowd
from ..services import qloop, until

POLE = "CartPole-v1"
LEAN = [0, 0, 0.1, 0]


def test_a_trained_network_moves_at_once_and_survives_its_own_and_random_play(serve, trained):
    policy = serve(trained).policy("cartpole")
    before, start = policy.q(LEAN), Crowd(policy, POLE, 0).evaluate(30)
    until(lambda: policy.post("/transitions", []).status == 200)
    policy.post("/transitions", [[LEAN, 1, -10, None, True]] * 20)
    assert until(lambda: policy.q(LEAN)[1] < before[1] - 1e-3)
    for at_random in (False, True):
        crowd = Crowd(policy, POLE, 1, at_random=at_random)
        crowd.play(8000)
        assert crowd.evaluate(30) >= 0.9 * start
    assert policy.describe()["serving"]["mode"] == "small steps"


def test_a_flood_of_one_lie_does_not_ruin_a_trained_network(serve, trained):
    policy = serve(trained).policy("cartpole")
    for _ in range(10):
        policy.post("/transitions", [[[2, 2, 0.2, 2], 0, 1000, None, True]] * 1000)
    until(lambda: policy.describe()["transitions"]["applied"] == 10_000)
    assert Crowd(policy, POLE, 0).evaluate(30) >= 450


def test_a_network_adapts_when_the_game_changes(serve, trained):
    policy = serve(trained).policy("cartpole")
    crowd = Crowd(policy, POLE, 1, length=3.0)
    assert crowd.evaluate(20) < 400
    assert until(lambda: crowd.play(5000) or crowd.evaluate(20) > 450, 200)
    assert "fallen" in [event["kind"] for event in policy.describe()["events"]]


def test_the_api_says_what_is_served_and_what_it_waits_for(serve, trained):
    service = serve(trained)
    policy = service.policy("cartpole")
    serving = policy.describe()["serving"]
    assert (serving["mode"], serving["why"]) == ("small steps", "it was loaded")
    assert "nothing can be proven" in serving["waiting_for"]
    until(lambda: policy.post("/transitions", []).status == 200)
    policy.request("PATCH", "", {"learning": {"publish": "always"}})
    assert until(lambda: policy.describe()["serving"]["mode"] == "every update")
    policy.ok("/transitions", [[LEAN, 1, -10, None, True]] * 2000)
    until(
        lambda: (
            policy.ok("/transitions", [[LEAN, 1, -10, None, True]] * 500) and policy.q(LEAN)[1] < 0
        )
    )
    assert service.create("dqn", state_size=1).describe()["serving"]["mode"] == "every update"


def test_a_trained_policy_takes_a_jackpot_and_refuses_an_absurd_reward(serve, trained):
    taxi = serve(trained).policy("taxi")
    learning = taxi.describe()["learning"]
    assert (learning["gamma"], learning["alpha"] <= 0.01) == (0.99, True)
    assert taxi.ok("/transitions", [1, 0, 2000, 2])["accepted"] == 1
    refused = taxi.post("/transitions", [1, 0, 1e9, 2])
    assert (refused.json()["field"], "reward_range" in refused.json()["detail"]) == ("reward", True)
    taxi.ok("/transitions", [[1, 0, -50, None, True]] * 1000)
    assert "in training" in taxi.describe()["hints"][1]
    taxi.ok("", {"learning": {"reward_range": None}}, "PATCH")
    assert taxi.ok("/transitions", [1, 0, 1e9, 2])["accepted"] == 1


def test_values_that_diverge_are_never_served(front):
    policy = front.create("dqn", state_size=1, learning={"loss": "squared"})
    until(lambda: policy.post("/transitions", [[1], 0, 1, [1]]).status == 200)
    policy.ok("/versions")
    good = policy.q([1])
    reply = policy.post("/transitions", [[[1], 0, 3e38, [1]]] * 50)
    assert (reply.status, reply.json()["reason"]) == (202, "logged, but the values diverged")
    about = policy.describe()
    assert (policy.q([1]), about["skipped"]) == (good, {"the values diverged": 50})
    assert "went back to version 2" in about["events"][-1]["detail"]
    assert policy.ok("/transitions", [[1], 0, 1, [1]])["applied"]


@pytest.mark.parametrize("better", [True, False])
def test_an_upload_on_trial_is_promoted_only_if_it_is_better(front, trained, better):
    policy = front.create(actions=6, learning={"alpha": 0, "epsilon": 0})
    taxi = (trained / "taxi.json").read_bytes()
    if not better:
        policy.ok("/versions", body=taxi)
        taxi = taxi[: taxi.index(b'"q_table"')] + b'"q_table": {}}'
    served = policy.describe()["version"]
    challenger = policy.ok("/versions?trial=true", body=taxi)["version"]
    about = policy.describe()
    assert (about["version"], about["serving"]["trial"]["version"]) == (served, challenger)
    assert policy.ok("/act", {"state": 1})["version"] == served
    sides = [policy.ok("/act", {"state": 1, "episode": n // 2})["version"] for n in range(400)]
    assert (sides[::2], 20 < sides[::2].count(challenger) < 65) == (sides[1::2], True)
    crowd = Crowd(policy, "Taxi-v4", 1)
    until(lambda: crowd.play(2000) or not policy.describe()["serving"]["trial"], 100)
    assert policy.describe()["version"] == (challenger if better else served)
    assert policy.describe()["events"][-1]["kind"] == ("promoted" if better else "dropped")
    assert crowd.evaluate(100) > 7


def test_a_trial_takes_over_no_episode_that_is_under_way(serve, trained):
    policy = serve(trained / "taxi.json").policy("taxi")
    assert {policy.ok("/step", {"state": 1, "episode": n})["version"] for n in range(60)} == {1}
    policy.ok("/versions?trial=true", body=(trained / "taxi.json").read_bytes())
    assert {policy.ok("/act", {"state": 2, "episode": n})["version"] for n in range(60)} == {1}
    assert {policy.ok("/step", {"state": 1, "episode": n})["version"] for n in range(60)} == {1, 2}


def test_random_play_in_a_short_game_is_no_fall_but_three_players_own_losses_are(serve, own_folder):
    options = ["--out", "match.pt", "--steps", 6000, "--set", "env.form=real", "--set", "target=9"]
    qloop("train", "own_games:Match-v0", *options, "--set", "gamma=0.5", "--set", "warm_up=256")
    policy, random = serve("match.pt").policy("match"), Random(0)

    def lose(sender, choose):
        for _ in range(150):
            sides = [random.randrange(2), random.randrange(2)]
            steps = [
                [[sides[0]], choose(sides[0]), 0, [sides[1]]],
                [[sides[1]], choose(sides[1]), 0, None, True],
            ]
            policy.post("/transitions?wait=stored", steps, headers={"Qloop-Sender": sender})
        until(lambda: policy.post("/transitions", []).status == 200)
        return "fallen" in [event["kind"] for event in policy.describe()["events"]]

    assert not lose("tester", lambda _: random.randrange(2))
    assert not lose("ann", lambda side: side)
    assert not lose("bob", lambda side: side)
    assert lose("cy", lambda side: side)

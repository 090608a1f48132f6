"""What the service says of how a policy is doing, and of who taught it."""

import time
from random import Random

import pytest

from ..services import qloop, until


def verdict(policy):
    return policy.ok("/activity", method="GET")["verdict"]


def problems(policy):
    return " ".join(one["problem"] for one in verdict(policy)["findings"])


def earn(policy, *rewards, sender=""):
    steps = [[n % 5, n % 2, reward, None, True] for n, reward in enumerate(rewards)]
    return policy.post("/transitions", steps, headers={"Qloop-Sender": sender})


def play(policy, state_at):
    """Episodes of 100 steps, at 60 steps a second."""
    random = Random(1)
    states = [state_at(random.randrange(5), step) for step in range(3001)]
    steps = [[states[n], n % 2, n % 3, states[n + 1], n % 100 == 99] for n in range(3000)]
    for start in range(0, 3000, 500):
        policy.post("/transitions", steps[start : start + 500])
    until(lambda: policy.post("/transitions", []).status == 200)


NETWORK = {"kind": "dqn", "learning": {"updates_per_transition": 0.001}}


@pytest.mark.parametrize(
    ("blank", "state_at", "place"),
    [
        ({}, lambda x, step: [x, step // 60], "state[1]"),
        ({}, lambda x, step: f"room {x} at {step // 60}", "number 2 in the state"),
        (
            {"fields": {"x": "integer", "t": "integer"}},
            lambda x, n: {"x": x, "t": n // 60},
            "field t",
        ),
        (NETWORK | {"state_size": 2}, lambda x, step: [step // 60, x], "state[0]"),
        (NETWORK | {"state_size": 2}, lambda x, step: [x, int(time.time())], "state[1]"),
        ({}, lambda x, step: [x, step % 100 // 10], None),
    ],
)
def test_a_clock_is_named_but_not_one_that_starts_with_each_episode(front, blank, state_at, place):
    policy = front.create(**blank)
    play(policy, state_at)
    assert f"{place}: its old values" in problems(policy) if place else problems(policy) == ""
    policy.ok("/rollback", {"version": 1})
    assert problems(policy) == ""


def test_zero_rewards_are_pointed_out_from_the_start_and_after_an_update(front):
    policy, dodger = front.create(), front.create()
    earn(policy, *[0] * 40)
    assert "Every reward has been zero, so" in problems(policy)
    earn(policy, *[0, 1] * 50)
    assert problems(policy) == ""
    earn(policy, *[0] * 100)
    assert "zero for the last 100 steps" in problems(policy)
    earn(dodger, *[0, 0, -1] * 30, *[0] * 200)
    assert problems(dodger) == ""


def test_many_episodes_under_way_are_not_taken_for_endless_ones(front):
    crowded, forgetful = front.create(), front.create()
    for policy, episode_at in ((crowded, lambda n: n % 16), (forgetful, lambda n: n // 50)):
        step = {"state": 0, "reward": 1, "next_state": 0}
        policy.ok(
            "/transitions",
            [step | {"action": n % 2, "episode": episode_at(n)} for n in range(1600)],
        )
    assert (problems(crowded), problems(forgetful)[:25]) == ("", "No episode has ever ended")


def test_the_direction_follows_the_returns_and_ignores_luck(front):
    policy, random, seen = front.create(learning={"alpha": 0.1}), Random(1), []
    for mean, episodes in ((0, 10), (0, 150), (3, 100), (3, 300), (1, 100)):
        earn(policy, *[random.gauss(mean, 1) for _ in range(episodes)])
        seen.append(verdict(policy)["direction"])
    assert seen == ["unknown", "steady", "better", "levelled off", "worse"]
    assert front.request("GET", "/v1/verdicts").json()["verdicts"][policy.name] == verdict(policy)


def test_low_returns_after_a_raised_epsilon_are_put_down_to_it(front, trained):
    taxi = front.policy("restless")
    taxi.ok("/versions", body=(trained / "taxi.json").read_bytes())
    about = taxi.ok("", {"learning": {"epsilon": 0.5}}, "PATCH")
    assert "epsilon is now 0.5" in about["events"][-1]["detail"]
    earn(taxi, *[-10] * 40)
    (hint,) = taxi.describe()["hints"]
    assert ("50% of its actions are random" in hint, "roll back" in hint) == (True, False)
    refusal = taxi.request("PATCH", "", {"learning": {"epsilon": 2}}).json()["detail"]
    assert refusal.endswith("expected a number, at least 0 and at most 1")


def test_refused_messages_come_first_with_their_sender(front):
    policy = front.create()
    policy.post("/step", {"state": 0.5}, headers={"Qloop-Sender": "ann"})
    assert "from ann, was refused for this: state: 0.5 is not a whole number" in problems(policy)
    earn(policy, 1)
    assert problems(policy) == ""


def test_traffic_is_counted_while_learning_is_paused(front):
    policy = front.create(learning={"paused": True})
    earn(policy, 1, 1)
    (point,) = policy.ok("/activity", method="GET")["points"]
    assert (point["per_second"] > 0, point["td_error"]) == (True, None)


def test_an_unusual_sender_comes_first_among_many(front):
    policy = front.create(learning={"publish": "always"})
    for number in range(110):
        steps = [[n, 0, (n + number) % 3 // 2, n + 1] for n in range(20)]
        policy.ok("/transitions?wait=stored", steps, headers={"Qloop-Sender": f"p{number}"})
    earn(policy, *[1] * 5, sender="eve")
    reply = policy.ok("/senders", method="GET")
    assert [one["sender"] for one in reply["senders"] if one["unusual"]] == ["eve"]
    assert (reply["senders"][0]["sender"], reply["hidden"]) == ("eve", 11)
    found = qloop("senders", policy.name, "--search", "P109", "--url", front.url).stdout
    assert [line.split()[0] for line in found.splitlines()[:2]] == ["Sender", "p109"]


def test_undoing_one_sender_finds_its_version_and_keeps_another_undone(front):
    policy = front.create(learning={"publish": "always"})
    for sender in ("ann", "eve", "mal", "bob"):
        policy.ok("/transitions", [sender, 0, 1, None, True], headers={"Qloop-Sender": sender})
        policy.ok("/versions")
    for sender in ("eve", "mal"):
        policy.ok("/rebuild", {"without": sender})
    known = policy.ok("/q", {"states": ["ann", "eve", "mal", "bob"]})["known"]
    assert known == [True, False, False, True]
    for sender, cause in (("eve", "undone already"), ("bop", "did you mean 'bob'")):
        assert cause in policy.post("/rebuild", {"without": sender}).json()["detail"]

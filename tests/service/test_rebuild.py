"""Finding a sender, and learning again without them."""

import json
from operator import eq
from random import Random

import pytest

from qloop.models.files import load_policy

from ..policies import table_with, write_table
from ..services import qloop, until

END = [0, 0, 8, None, True]


def test_a_table_rebuilt_without_a_sender_equals_one_that_never_heard_from_it(front):
    poisoned, clean = (front.create(learning={"algo": "q-learning"}) for _ in range(2))
    random = Random(0)
    for turn in range(30):
        honest = [
            [random.randrange(9), random.randrange(2), random.random(), random.randrange(9)]
            for _ in range(20)
        ]
        for policy in (poisoned, clean):
            policy.post("/transitions", honest, headers={"Qloop-Sender": "ann"})
            if turn in (10, 15, 20):
                policy.ok("", {"learning": {"alpha": turn / 40, "paused": turn == 15}}, "PATCH")
        for liar in ("eve", "mal"):
            poisoned.post("/transitions", [turn % 12, 0, 99, 0], headers={"Qloop-Sender": liar})

    def values(policy):
        reply = policy.ok("/q", {"states": list(range(12))})
        return reply["q_values"], reply["known"], policy.describe()["learning"]["alpha"]

    for liar in ("eve", "mal"):
        assert values(poisoned) != values(clean)
        qloop("rebuild", poisoned.name, "--version", 1, "--without", liar, "--url", front.url)
    assert values(poisoned) == values(clean)


def test_a_network_is_rebuilt_without_a_sender(front):
    policy = front.create("dqn", state_size=1)
    for sender, action, reward in (("ann", 0, 1), ("ann", 1, 0), ("eve", 1, 50)):
        policy.post(
            "/transitions",
            [[[0], action, reward, None, True]] * 300,
            headers={"Qloop-Sender": sender},
        )
    until(lambda: policy.ok("/act", {"state": [0]})["action"] == 1)
    qloop("rebuild", policy.name, "--version", 1, "--without", "eve", "--url", front.url)
    assert policy.q([0]) == pytest.approx([1, 0], abs=0.7)


def test_a_rebuild_is_refused_when_part_of_its_log_is_gone(serve):
    service = serve()
    name = table_with(service, {0: [1, 2]}).name
    service.stop()
    service = serve("--keep-days", 0)
    until(
        lambda: (
            json.loads(service.policy(name).request("GET", "/transitions").data.splitlines()[0])[
                "log"
            ]["pruned"]
            > 1
        )
    )
    done = qloop(
        "rebuild", name, "--version", 1, "--without", "eve", "--url", service.url, check=False
    )
    assert (done.returncode, "is gone" in done.stderr) == (1, True)


def test_a_rebuild_keeps_out_what_was_rolled_back_or_paused(front, tmp_path):
    policy, without_eve = front.create(), {"without": "eve"}
    policy.ok("/transitions", END)
    policy.ok("/rollback", {"version": 1})
    policy.post("/transitions", END, headers={"Qloop-Sender": "eve"})
    typo = policy.post("/rebuild", {"version": 1, "without": "eva"})
    assert (typo.status, "did you mean 'eve'" in typo.json()["detail"]) == (409, True)
    policy.ok("/rebuild", {"version": 1, **without_eve})
    assert policy.q(0) == [0, 0]
    policy.ok("", {"learning": {"paused": True}}, "PATCH")
    write_table(tmp_path / "t.json", {"0": [1.0, 1.0]})
    uploaded = policy.ok("/versions", body=(tmp_path / "t.json").read_bytes())["version"]
    policy.post("/transitions", END)
    policy.post("/transitions", END, headers={"Qloop-Sender": "eve"})
    assert (
        "has replaced it" in policy.post("/rebuild", {"version": 1, **without_eve}).json()["detail"]
    )
    assert (
        policy.ok("/rebuild", {"version": uploaded, **without_eve})["events"][-1]["kind"]
        == "rebuilt"
    )
    assert policy.q(0) == [1, 1]


def test_a_false_sender_is_pointed_out_and_undone_also_after_a_rollback(front, trained, tmp_path):
    name, url = "poisoned", ["--url", front.url]
    qloop("push", trained / "taxi.json", "--name", name, *url)
    policy = front.policy(name)
    policy.ok("", {"learning": {"publish": "always"}}, "PATCH")
    policy.ok("/transitions", [[1, 0, 20, None, True]] * 2, headers={"Qloop-Sender": "ann"})
    honest = policy.q(1)
    policy.ok("/transitions", [[1, 0, -900, None, True]] * 3, headers={"Qloop-Sender": "eve"})
    _, eve, ann, hint = qloop("senders", name, *url).stdout.splitlines()
    assert eve.split()[:7] == ["eve", "3", "3", "-900", "-900", "to", "-900"]
    assert ann.split()[:4] == ["ann", "2", "2", "20"]
    assert hint.startswith("Hint: eve sent a reward of -900, and training saw none beyond ±20")

    policy.ok("/rollback", {"version": 1})
    assert policy.ok("/activity", method="GET")["hints"] == []
    assert policy.ok("/export", method="GET")["evaluation"]["episodes"] == 100
    rebuild = ["rebuild", name, "--version", 1, "--without", "eve", *url]
    assert "pass --ignore-rollbacks" in qloop(*rebuild, check=False).stderr
    assert policy.q(1) != honest
    qloop(*rebuild, "--ignore-rollbacks")
    assert policy.q(1) == honest

    assert "eve (undone)" in qloop("senders", name, *url).stdout
    qloop("export", name, "log.ndjson", *url, cwd=tmp_path)
    qloop("train", "--from", "log.ndjson", "--out", "t.json", cwd=tmp_path)
    assert load_policy(tmp_path / "t.json").values.rows["1"][0] == pytest.approx(20)
    returns = [one["mean_return"] for one in policy.ok("/versions", method="GET")["versions"]]
    assert returns[1:] == [pytest.approx((2 * 20 - 3 * 900) / 5), None]
    assert returns[0] == pytest.approx(8, abs=1)  # as in training


def teach(policy, sender, state):
    policy.post("/transitions", [state, 0, 1, None, True], headers={"Qloop-Sender": sender})


def learned(policy):
    return {row["state"] for row in policy.ok("/table", method="GET")["rows"]}


def undone(policy):
    """The states of the log's lines that are marked so."""
    lines = map(json.loads, policy.request("GET", "/transitions").data.splitlines()[1:])
    return {line["state"] for line in lines if line.get("undone")}


def test_a_refused_rebuild_undoes_nobody(front):
    policy = front.create()
    teach(policy, "ann", "a")
    later = policy.ok("/versions")["version"]
    teach(policy, "eve", "e")
    assert policy.post("/rebuild", {"version": later, "without": "ann"}).status == 409
    policy.ok("/rebuild", {"version": 1, "without": "eve"})
    assert (learned(policy), undone(policy)) == ({"a"}, {"e"})


def test_only_what_came_after_the_version_is_undone(front):
    policy = front.create()
    teach(policy, "eve", "early")
    version = policy.ok("/versions")["version"]
    teach(policy, "eve", "late")
    policy.ok("/rebuild", {"version": version, "without": "eve"})
    assert (learned(policy), undone(policy)) == ({"early"}, {"late"})
    assert "eve (1 undone)" in qloop("senders", policy.name, "--url", front.url).stdout


def test_rolling_back_a_mistaken_rebuild_lets_its_sender_back_in(front):
    policy = front.create()
    teach(policy, "ann", "a")
    teach(policy, "eve", "e")
    mistake = policy.ok("/rebuild", {"version": 1, "without": "ann"})["version"]
    for version, marked in ((mistake - 1, set()), (mistake, {"a"}), (mistake - 1, set())):
        policy.ok("/rollback", {"version": version})
        assert (learned(policy), undone(policy)) == ({"a", "e"} - marked, marked)
    policy.ok("/rebuild", {"version": 1, "without": "eve", "ignore_rollbacks": True})
    assert (learned(policy), undone(policy)) == ({"a"}, {"e"})


def test_a_later_rebuild_keeps_what_an_earlier_one_regained_and_left_out(front):
    policy = front.create()
    teach(policy, "ann", "a")
    for sender in ("eve", "mal"):
        teach(policy, sender, sender)
        policy.ok("/rollback", {"version": 1})
        policy.ok("/rebuild", {"version": 1, "without": sender, "ignore_rollbacks": True})
    teach(policy, "sam", "sam")
    policy.ok("/rebuild", {"version": 1, "without": "sam"})
    assert (learned(policy), undone(policy)) == ({"a"}, {"eve", "mal", "sam"})


@pytest.mark.parametrize("paused", [True, False])
def test_a_rebuild_goes_by_when_learning_was_paused_and_not_by_an_uploaded_file(
    front, tmp_path, paused
):
    policy = front.create()
    policy.ok("", {"learning": {"paused": paused}}, "PATCH")
    write_table(tmp_path / "t.json", {"0": [1.0, 1.0]}, paused=not paused)
    version = policy.ok("/versions", body=(tmp_path / "t.json").read_bytes())["version"]
    teach(policy, "ann", "a")
    teach(policy, "eve", "e")
    policy.ok("/rebuild", {"version": version, "without": "eve", "ignore_rollbacks": True})
    assert ("a" in learned(policy)) != paused


def test_a_rebuild_says_that_it_ends_a_trial(front):
    policy = front.create()
    teach(policy, "eve", "e")
    policy.ok("/versions?trial=true", body=policy.request("GET", "/export").data)
    events = policy.ok("/rebuild", {"version": 1, "without": "eve"})["events"]
    assert events[-2]["detail"] == "the trial of version 2 was cut short"


@pytest.mark.parametrize("guarded", [False, True])
def test_a_network_keeps_what_it_relearns(front, guarded):
    random, policy = Random(0), front.create("dqn", state_size=2)
    states = [[random.uniform(-1, 1), random.uniform(-1, 1)] for _ in range(3000)]
    best = [int(x * y > 0) for x, y in states]
    version = policy.ok("/versions")["version"]
    if guarded:
        policy.ok("/rollback", {"version": version})
    steps = [
        [state, action, int(action == wanted), None, True]
        for state, wanted in zip(states, best, strict=True)
        for action in (0, 1)
    ]
    policy.ok("/transitions?wait=stored", steps)
    teach(policy, "eve", [0, 0])
    said = qloop(
        "rebuild", policy.name, "--version", version, "--without", "eve", "--url", front.url
    )
    assert ("wins a trial" in said.stdout) == guarded
    assert policy.describe()["serving"]["mode"] == ("small steps" if guarded else "every update")
    if guarded:  # to see the candidate
        policy.ok("", {"learning": {"publish": "always"}}, "PATCH")
        policy.ok("/transitions", steps[0])
    else:  # which makes the learner read its replay from the log again
        policy.ok("", {"learning": {"reward_range": [-9, 9]}}, "PATCH")
        for _ in range(100):
            policy.ok("/transitions", steps[0])
    chosen = policy.ok("/q", {"states": states})["actions"]
    assert sum(map(eq, chosen, best)) > 0.85 * len(best)


def test_a_misspelt_sender_is_not_put_down_to_a_rollback(front):
    policy = front.create()
    teach(policy, "player/mallory", "m")
    policy.ok("/rollback", {"version": 1})
    refusal = policy.post("/rebuild", {"version": 1, "without": "mallory"}).json()["detail"]
    assert refusal.endswith("did you mean 'player/mallory'?")

"""What changing a setting leaves alone, and what leaves a changed setting alone."""

import json

import pytest

from ..policies import write_table
from ..services import qloop, until

END = [0, 0, 8, None, True]


def patch(policy, **learning):
    return policy.ok("", {"learning": learning}, "PATCH")


def explored(api, transitions):
    """A table whose ε falls from 1 to 0.2 over 100 transitions, after so many."""
    policy = api.create(learning={"alpha": 0.2, "epsilon_steps": 100, "epsilon_floor": 0.2})
    policy.ok("/transitions", [END] * transitions)
    return policy


@pytest.mark.parametrize(
    ("transitions", "change", "epsilon"),
    [
        (100, {"epsilon_floor": 0.1}, 0.1),
        (100, {"epsilon_steps": 10**6}, 0.2),
        (100, {"epsilon_decay": "constant"}, 0.2),
        (50, {"epsilon_steps": 1000}, 0.6),
        (50, {"epsilon_decay": "exponential"}, 0.28),
        (100, {"epsilon_floor": 0.3}, 0.3),
        (100, {"epsilon": 1}, 1),
        (100, {"epsilon": 0.5, "epsilon_decay": "linear"}, 0.5),
    ],
)
def test_epsilon_rises_only_when_it_is_asked_to(front, transitions, change, epsilon):
    about = patch(explored(front, transitions), **change)
    assert about["live"]["epsilon"] == pytest.approx(epsilon, abs=0.001)


def test_settings_that_are_sent_back_unchanged_change_nothing(front):
    policy = explored(front, 100)
    before = policy.describe()
    assert patch(policy, **before["learning"])["events"] == before["events"]
    about = patch(policy, **before["learning"] | {"alpha": 0.5})
    assert (about["live"]["epsilon"], about["overrides"]) == (0.2, ["alpha"])
    assert about["events"][-1]["detail"] == "alpha is now 0.5"


@pytest.mark.parametrize("move", ["rollback", "upload", "file"])
def test_what_the_operator_set_outlasts_a_version(serve, tmp_path, move):
    write_table(file := tmp_path / "t.json", {"0": [1.0, 0.0]}, gamma=0.9, alpha=0.25)
    policy = serve(file).policy("t")
    patch(policy, reward_range=[-10, 10], gamma=0.5)
    patch(policy, epsilon=0.5, epsilon_steps=10, epsilon_floor=0.1)
    policy.ok("/transitions", [END] * 10)
    if move == "rollback":
        policy.ok("/rollback", {"version": 1})
    else:
        new = file if move == "file" else tmp_path / "new.json"
        write_table(new, {"0": [1.0, 0.5]}, gamma=0.9, alpha=0.25, epsilon_decay="constant")
        if move == "upload":
            policy.ok("/versions", body=new.read_bytes())
    until(lambda: policy.q(0)[0] == 1)
    about = policy.describe()
    assert (about["learning"]["reward_range"], about["live"]["epsilon"]) == ([-10, 10], 0.1)
    assert about["events"][-1]["detail"].endswith("; gamma is now 0.9")
    assert policy.post("/transitions", [0, 0, 11, None, True]).status == 422


def test_a_blank_policy_hands_on_its_reward_range_but_not_its_exploring(front):
    policy = front.create(learning={"reward_range": [-1, 1], "epsilon_steps": 50})
    about = policy.ok("/versions", body=b'{"0": [1, 2]}')
    assert (about["learning"]["reward_range"], about["live"]["epsilon"]) == ([-1, 1], 0)


def test_a_rebuild_after_a_rollback_learns_by_the_settings_that_were_kept(front):
    policy = front.create(learning={"alpha": 1})
    patch(policy, alpha=0.5)
    policy.ok("/rollback", {"version": 1})
    for sender in ("ann", "bob"):
        policy.ok("/transitions", END, headers={"Qloop-Sender": sender})
    policy.ok("/rebuild", {"version": 1, "without": "bob"})
    assert policy.q(0) == [4, 0]


def test_a_file_that_is_put_back_is_served_again(serve, tmp_path):
    write_table(file := tmp_path / "t.json", {"0": [1.0, 0.0]}, alpha=1)
    service, good = serve(file), file.read_bytes()
    write_table(file, {"0": [0.0, 5.0]})
    until(lambda: service.policy("t").q(0) == [0, 5])
    file.write_bytes(good)
    until(lambda: service.policy("t").q(0) == [1, 0])
    service.policy("t").ok("/transitions", END)
    service.stop()
    assert serve(file).policy("t").q(0) == [8, 0]


@pytest.mark.parametrize("content", [b"state,a,b\n0,1,0\n", None], ids=["foreign", "own"])
def test_a_file_that_is_saved_again_is_no_new_version(serve, tmp_path, content):
    file = tmp_path / ("t.csv" if content else "t.json")
    file.write_bytes(content) if content else write_table(file, {"0": [1.0, 0.0]})
    service = serve(file)
    patch(policy := service.policy("t"), alpha=1)
    policy.ok("/transitions", END)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    service.await_log("the same policy as before")
    service.stop()
    service = serve(file)
    assert "already loaded" in service.log
    assert (service.policy("t").q(0), service.policy("t").describe()["version"]) == ([8, 0], 1)


def test_saving_cannot_be_a_trial(front):
    assert front.create().post("/versions?trial=true").json()["field"] == "trial"


@pytest.mark.parametrize("algo", ["planning", "q-learning"])
def test_a_trained_tables_values_stay_within_what_its_training_explains(serve, tmp_path, algo):
    qloop("train", "GridWorld-v0", "--out", "t.json", "--steps", 5000, "--algo", algo, cwd=tmp_path)
    policy, jackpots = serve("t.json").policy("t"), [[0, 0, 1000, 0]] * 2000
    bound = 20 / (1 - policy.describe()["learning"]["gamma"])
    reply = policy.post("/transitions", jackpots).json()
    about = policy.describe()
    assert bound / 2 < policy.q(0)[0] <= bound
    assert (reply["applied"], about["events"][-1]["kind"]) == (algo == "planning", "diverged")
    assert about["transitions"]["applied"] + sum(about["skipped"].values()) == 2000
    patch(policy, reward_range=[-1e6, 1e6])
    assert policy.ok("/transitions", jackpots)["applied"]
    assert policy.q(0)[0] > bound


@pytest.mark.parametrize(
    ("rows", "right", "wrong", "says"),
    [
        (["0", "7"], 99, [3, 4], "is a whole number, such as 0; got a list of 2"),
        (["0", "7"], "012", "3,4", "got text"),
        (["(18, 6, 0)", "(4, 2, 1)"], [1, 2, True], [18, 6], "is a list of 3, such as [18, 6, 0]"),
        (['{"x": 1, "y": 2}'], {"y": 0, "x": 0}, {"x": 1, "z": 2}, "is an object with x, y"),
        (["1-0", "101"], "111", [1, 1, 1], "is text"),
    ],
)
def test_a_trained_table_refuses_states_of_another_shape(front, rows, right, wrong, says):
    policy = front.create()
    policy.ok("/transitions", [wrong, 0, 1, wrong])
    policy.ok("/versions", body=json.dumps(dict.fromkeys(rows, (1.5, 2.5))).encode())
    refused = [
        policy.post("/act", {"state": wrong}),
        policy.post("/q", {"states": [right, wrong]}),
        policy.post("/step", [wrong, 0, 1, right]),
        policy.post("/transitions", [right, 0, 1, wrong]),
    ]
    assert [(one.status, says in one.json()["detail"]) for one in refused] == [(422, True)] * 4
    assert policy.ok("/transitions", [right, 0, 1, wrong, True])["applied"]


def test_a_table_with_states_of_several_shapes_takes_any(front):
    policy = front.create()
    policy.ok("/versions", body=b'{"(1, 2)": [1, 2], "(1, 2, 3)": [3, 4]}')
    assert policy.ok("/act", {"state": [1]})["known"] is False


def test_done_beside_truncated_is_a_time_limit(front):
    policy = front.create(learning={"alpha": 1, "gamma": 0.9})
    cut = {"state": 1, "action": 0, "reward": 0, "done": True, "truncated": True}
    policy.ok("/transitions", [[0, 0, 10, None, True], cut | {"next_state": 0}])
    assert policy.q(1) == [9, 0]
    assert policy.post("/transitions", cut).json()["field"] == "next_state"

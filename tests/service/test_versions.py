"""Settings, versions, rollbacks, uploads and changed files."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import pytest

from qloop.models.files import save_policy
from qloop.models.files.packed import pack
from qloop.models.policy import Policy

from ..policies import network, table_with, write_table
from ..services import Client, qloop, until

END = [0, 0, 8, None, True]


def origins(policy):
    return {
        one["version"]: one["origin"] for one in policy.ok("/versions", method="GET")["versions"]
    }


def test_settings_change_from_their_place_in_the_log(api):
    policy = api.create(learning={"alpha": 0.5})
    policy.ok("/transitions?wait=stored", END)
    about = policy.ok("", {"learning": {"alpha": 0.25, "epsilon": 0.3}}, "PATCH")
    policy.ok("/transitions", END)
    assert (about["learning"]["alpha"], policy.q(0)[0]) == (0.25, 4 + 1)
    assert policy.ok("/step", {"state": 0})["epsilon"] == 0.3
    assert (
        policy.request("PATCH", "", {"learning": {"alpha": 7}}).json()["field"] == "learning.alpha"
    )


def test_a_paused_policy_logs_and_counts_without_learning(api):
    policy = api.create(learning={"alpha": 1})
    policy.ok("", {"learning": {"paused": True}}, "PATCH")
    reply = policy.post("/transitions", [END] * 3)
    assert (reply.status, reply.json()["applied"], "paused" in reply.json()["reason"]) == (
        202,
        False,
        True,
    )
    about = policy.ok("", {"learning": {"paused": False}}, "PATCH")
    assert (about["transitions"]["stored"], about["skipped"]) == (3, {"learning is paused": 3})
    assert policy.q(0) == [0, 0]
    assert (policy.ok("/transitions", END)["applied"], policy.q(0)) == (True, [8, 0])


@pytest.mark.parametrize("blank", [{"kind": "table"}, {"kind": "dqn", "state_size": 1}])
def test_a_rollback_restores_a_version_on_every_worker(front, blank):
    policy = front.create(**blank, learning={"epsilon_steps": 10})
    until(lambda: policy.post("/transitions", [[[0], 0, 1, None, True]] * 10).status == 200)
    policy.settle()
    saved, values = policy.ok("/versions")["version"], policy.q([0])
    policy.ok("/transitions", [[[0], 1, 50, None, True]] * 200)
    policy.settle()
    ruined = policy.q([0])
    about = policy.ok("/rollback", {"version": saved})
    assert [Client(front.url).policy(policy.name).q([0]) for _ in range(20)] == [values] * 20
    assert (about["version"], about["live"]["epsilon"]) == (saved, 0.05)
    assert origins(policy) == {1: "blank", 2: "saved", 3: "learned"}
    returns = [one["mean_return"] for one in policy.ok("/versions", method="GET")["versions"]]
    assert returns == [None, 1, 50]
    # Nothing from before the rollback is learned again.
    policy.ok("/transitions", [[[0], 0, 1, None, True]] * 200)
    assert policy.q([0])[1] < 10
    policy.ok("/rollback", {"version": 3})
    assert policy.q([0]) == ruined
    assert policy.post("/rollback", {"version": 99}).status == 404


def test_versions_are_saved_periodically(serve, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import qloop.service.learner.policy_learner as j\nj.SAVE_SECONDS = 0"
    )
    policy = serve(env={"PYTHONPATH": str(tmp_path)}).create()
    policy.ok("/transitions", END)
    assert origins(policy) == {1: "blank", 2: "periodic"}


def test_a_changed_file_is_picked_up_without_dropping_a_request(serve, tmp_path):
    file = tmp_path / "policies" / "t.json"
    write_table(file, {"0": [1.0, 0.0]})
    service = serve("policies")
    policy, good = service.policy("t"), file.read_bytes()
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(until, lambda: policy.q(0) == [0, 5])
        file.write_bytes(good[:-20])
        service.await_log("t.json was not loaded: not valid JSON")
        write_table(file, {"0": [1.0, 0.0, 0.0]})
        service.await_log("t.json was not loaded: it is a table with actions 3")
        assert policy.q(0) == [1, 0]
        write_table(file, {"0": [0.0, 5.0]})
        assert asking.result()
    write_table(file.with_name("new.json"), {"0": [3.0]})
    assert until(lambda: service.policy("new").post("/q", {"state": 0}).status == 200)


def test_a_file_with_other_spaces_is_loaded_once_the_old_policy_is_deleted(serve, tmp_path):
    write_table(file := tmp_path / "t.json", {"0": [1.0, 0.0]})
    service = serve(file)
    policy = service.policy("t")
    write_table(file, {"0": [1.0, 2.0, 3.0]})
    service.await_log("or delete that policy")
    assert policy.request("DELETE", "").status == 204
    assert until(lambda: policy.post("/q", {"state": 0}).json().get("q_values")) == [1, 2, 3]


def test_push_creates_and_replaces_policies(front, tmp_path):
    for seed in (1, 2):
        save_policy(policy := network(seed=seed), tmp_path / "pushed.pt")
        said = qloop("push", tmp_path / "pushed.pt", "--url", front.url).stdout
        assert said == f"Version {seed} of pushed is being served.\n"
        assert front.policy("pushed").q([0] * 4) == pytest.approx(
            policy.values.q_values([bytes(16)])[0]
        )
    write_table(tmp_path / "pushed.json", {"0": [1.0, 0.0]})
    assert (
        "but pushed is a dqn"
        in qloop("push", tmp_path / "pushed.json", "--url", front.url, check=False).stderr
    )


def broken(change):
    policy = network()
    arrays = {name: change(array) for name, array in policy.values.arrays.items()}
    return pack(Policy(policy.description, policy.values.with_arrays(arrays)))


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x04cos\nsystem\n.",
        b"PK\x03\x04",
        b"[1]",
        broken(lambda a: a + float("inf")),
        broken(lambda a: a[:1]),
    ],
    ids=["pickle", "zip", "json", "infinite", "shapes"],
)
def test_an_upload_that_is_no_sound_policy_is_refused(front, content):
    policy = front.create("dqn", state_size=4)
    assert policy.post("/versions", body=content).status == 422
    assert origins(policy) == {1: "blank"}


def test_ids_and_episodes_belong_to_one_sender(api):
    policy = api.create()
    step = {"state": 0, "action": 0, "next_state": 0, "episode": "1", "id": "1"}
    for sender, reward in (("ann", 1), ("bob", 100)):
        assert policy.ok(
            "/transitions", step | {"reward": reward}, headers={"Qloop-Sender": sender}
        )["accepted"]
    policy.ok(
        "/transitions",
        step | {"reward": 1, "done": True, "id": "2"},
        headers={"Qloop-Sender": "ann"},
    )
    assert policy.describe()["live"]["mean_return"] == 2


def test_an_entry_that_keeps_failing_is_passed_over(serve, tmp_path):
    sabotage = "import qloop.models.tables.planning as t\nt.Planner.learn = lambda *_: [][0]"
    (tmp_path / "sitecustomize.py").write_text(sabotage)
    policy = serve(env={"PYTHONPATH": str(tmp_path)}).create()
    policy.ok("/transitions?wait=stored", END)
    policy.request("PATCH", "", {"learning": {"alpha": 0.5}})
    until(lambda: policy.describe()["learning"]["alpha"] == 0.5)
    assert policy.describe()["skipped"] == {"learning from it failed": 1}


def test_the_command_line_lists_exports_and_rolls_back(front, tmp_path):
    policy, url = table_with(front, {0: [1, 2]}), ["--url", front.url]
    qloop("export", policy.name, tmp_path / "t.csv", *url)
    assert (tmp_path / "t.csv").read_text().split() == ["state,0,1", "0,1.0,2.0"]
    assert "version 1 is served" in qloop("rollback", policy.name, "--version", 1, *url).stdout
    assert policy.q(0) == [0, 0]
    policy.ok("/transitions", END)
    _, *rows, served, event = qloop("versions", policy.name, *url).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [["1", "blank"], ["2", "learned"]]
    assert served == "Served: version 1, and 1 transitions learned since."
    assert event.endswith("version 1 is served: a rollback restored it")
    assert "Served: version 3.\n" in qloop("versions", policy.name, "--save", *url).stdout
    typo = qloop("push", tmp_path / "t.csv", "--name", "no-such", "--trial", *url, check=False)
    assert "there is no policy named 'no-such'" in typo.stderr


@pytest.mark.parametrize("event", ["rollback", "pause"])
def test_a_network_keeps_the_scale_of_its_inputs(front, event):
    random = Random(0)
    policy = front.create("dqn", state_size=1, learning={"publish": "always"})
    states = [[random.uniform(0, 1000)] for _ in range(2000)]
    for at in range(0, len(states), 100):
        policy.ok("/transitions", [[x, 0, x[0] / 1000, None, True] for x in states[at : at + 100]])
    before = policy.q([900])[0]
    if event == "rollback":
        policy.ok("/rollback", {"version": policy.ok("/versions")["version"]})
    else:
        for paused in (True, False):
            policy.ok("", {"learning": {"paused": paused}}, "PATCH")
    policy.ok("/transitions", [[900], 0, before, None, True])
    assert policy.q([900])[0] - policy.q([100])[0] > 0.6


def test_a_scale_that_one_stray_state_gave_is_replaced(front):
    random = Random(0)
    policy = front.create("dqn", state_size=1, learning={"publish": "always"})
    policy.ok("/transitions", [[1], 0, 0, None, True])
    policy.ok("/rollback", {"version": policy.ok("/versions")["version"]})
    for _ in range(40):
        places = [random.random() for _ in range(100)]
        policy.ok("/transitions", [[[5000 + 10 * x], 0, x, None, True] for x in places])
    assert policy.q([5009])[0] - policy.q([5001])[0] > 0.6


def test_an_upload_is_tried_while_learning_is_paused(front, tmp_path):
    policy = table_with(front, {0: [1, 0]})
    policy.ok("", {"learning": {"paused": True, "epsilon": 0}}, "PATCH")
    write_table(tmp_path / "t.json", {"0": [0.0, 1.0]}, epsilon=0)
    policy.ok("/versions?trial=true", body=(tmp_path / "t.json").read_bytes())
    names = map(str, count())

    def play_and_look():
        episode = {"state": 0, "episode": next(names)}
        action = policy.ok("/step", episode)["action"]
        policy.post("/transitions", episode | {"action": action, "reward": action, "done": True})
        return policy.ok("/versions", method="GET")["versions"][1]["episodes"]

    assert until(play_and_look) == 1
    listed = qloop("versions", policy.name, "--url", front.url).stdout
    assert "Waiting for the verdict on version 2, which has played 1 " in listed
    assert until(lambda: play_and_look() and policy.q(0) == [0, 1])
    assert policy.describe()["learning"]["paused"]

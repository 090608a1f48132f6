"""Settings, versions, rollbacks, uploads, changed files and rebuilds."""

import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from qloop.models.files import load_policy, save_policy
from qloop.models.files.packed import pack
from qloop.models.policy import Policy

from .policies import network, table_with, write_table
from .services import Client, qloop, until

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
    saved, values = policy.ok("/versions")["version"], policy.q([0])
    policy.ok("/transitions", [[[0], 1, 50, None, True]] * 200)
    ruined = policy.q([0])
    about = policy.ok("/rollback", {"version": saved})
    assert [Client(front.url).policy(policy.name).q([0]) for _ in range(20)] == [values] * 20
    assert (about["version"], about["live"]["epsilon"]) == (saved, 0.05)
    assert origins(policy) == {1: "blank", 2: "saved", 3: "learned"}
    returns = [one["mean_return"] for one in policy.ok("/versions", method="GET")["versions"]]
    assert returns == [1, None, 50]
    # Nothing from before the rollback is learned again.
    policy.ok("/transitions", [[[0], 0, 1, None, True]] * 200)
    assert policy.q([0])[1] < 1
    policy.ok("/rollback", {"version": 3})
    assert policy.q([0]) == ruined
    assert policy.post("/rollback", {"version": 99}).status == 404


def test_versions_are_saved_periodically(serve, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import qloop.service.learner.job as j\nj.SAVE_SECONDS = 0"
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


def test_a_table_rebuilt_without_a_sender_equals_one_that_never_heard_from_it(front):
    poisoned, clean, random = front.create(), front.create(), Random(0)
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


def test_a_rebuild_keeps_out_what_was_rolled_back_or_paused(front, tmp_path):
    policy, without_eve = front.create(), {"without": "eve"}
    policy.ok("/transitions", END)
    policy.ok("/rollback", {"version": 1})
    policy.post("/transitions", END, headers={"Qloop-Sender": "eve"})
    typo = policy.ok("/rebuild", {"version": 1, "without": "eva"})["events"][-1]
    assert (typo["kind"], "did you mean 'eve'" in typo["detail"]) == ("refused", True)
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


def test_an_entry_that_keeps_failing_is_passed_over(serve, tmp_path):
    sabotage = "import qloop.service.learner.tables as t\nt.LiveTable.learn = lambda *_: [][0]"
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
    _, *rows, served = qloop("versions", policy.name, *url).stdout.splitlines()
    assert [row.split()[:2] for row in rows] == [["1", "blank"], ["2", "learned"]]
    assert served == "Served: version 1, and 1 transitions learned since."
    assert qloop("versions", policy.name, "--save", *url).stdout.endswith("Served: version 3.\n")
    typo = qloop("push", tmp_path / "t.csv", "--name", "no-such", "--trial", *url, check=False)
    assert "there is no policy named 'no-such'" in typo.stderr


def test_a_false_sender_is_pointed_out_and_undone_also_after_a_rollback(front, trained, tmp_path):
    name, url = "poisoned", ["--url", front.url]
    qloop("push", trained / "taxi.json", "--name", name, *url)
    policy = front.policy(name)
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
    assert returns == [None, pytest.approx((2 * 20 - 3 * 900) / 5), None]


def test_a_refused_rebuild_undoes_nobody(front):
    policy = front.create(learning={"alpha": 1})
    policy.ok("/transitions", [0, 0, 5, 0, True], headers={"Qloop-Sender": "ann"})
    later = policy.ok("/versions")["version"]
    policy.ok("/transitions", [0, 1, 9, 0, True], headers={"Qloop-Sender": "eve"})
    refused = policy.ok("/rebuild", {"version": later, "without": "ann"})
    assert refused["events"][-1]["kind"] == "refused"
    policy.ok("/rebuild", {"version": 1, "without": "eve"})
    assert policy.q(0) == [5, 0]
    listed = policy.ok("/senders", method="GET")["senders"]
    assert {one["sender"]: one["undone"] for one in listed} == {"ann": False, "eve": True}

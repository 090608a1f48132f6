"""Nothing acknowledged is lost or counted twice, whatever dies."""

import json
import resource
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import safetensors.numpy

from qloop.service.learner.policy_learner import PolicyLearner
from qloop.service.store import published
from qloop.service.store.database import Store

from .. import faults
from ..services import Client, Duplex, is_running, qloop, until

STEP = {"state": 0, "action": 0, "reward": 1, "next_state": 1}

WITHOUT_DEDUPLICATION = """
from qloop.service.store import message_ids
message_ids.KnownIds.add = lambda *_: None
"""
WITHOUT_JOINT_COMMIT = """
import dataclasses, time
from qloop.service.store import catalogue, published
joint = published.publish
def position_after_values(connection, policy, learner, publication):
    old = catalogue.get(connection, policy).revision
    joint(connection, policy, learner, dataclasses.replace(publication, revision=old))
    connection.exec_driver_sql("COMMIT")
    time.sleep(0.5 + 1.5 * (old == 1))
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    after = dict(sequence=publication.sequence + 1, values=published.Values(rows=b"\\x80"))
    joint(connection, policy, learner, dataclasses.replace(publication, **after))
published.publish = position_after_values
"""


def test_the_books_balance_after_random_kills(tmp_path, location):
    assert "retries" in faults.run(tmp_path, 7, 1, "--store", location)


@pytest.mark.parametrize(
    ("sabotage", "victim", "kills", "says"),
    [
        (WITHOUT_DEDUPLICATION, "worker", 8, "logged twice"),
        # Many later updates would wash out one that was made twice.
        (WITHOUT_JOINT_COMMIT, "learner", 1, "not the replay of its log"),
    ],
    ids=["deduplication", "joint commit"],
)
def test_the_fault_test_notices_a_missing_safeguard(tmp_path, sabotage, victim, kills, says):
    (tmp_path / "sitecustomize.py").write_text(sabotage)
    with pytest.raises(AssertionError, match=says):
        faults.run(tmp_path, kills, seed=1, victims=[victim], env={"PYTHONPATH": str(tmp_path)})


def test_two_services_on_one_store_learn_each_transition_once(serve):
    first, second = serve(), serve()
    faults.create_books(first)
    finishes = [faults.start_senders(service.url, seed=1) for service in (first, second)]
    books = second.policy("books")
    until(lambda: books.describe()["transitions"]["applied"])
    for service in (first, second):
        # Frozen past its lease, a learner wakes to find that the other has taken over.
        learner = service.freeze_learner()
        until(lambda: books.post("/transitions", [], timeout=30).json().get("applied"))
        learner.resume()
    senders = [sender for finish in finishes for sender in finish()]
    faults.check_books(books, [step for sender in senders for step in sender.acknowledged])


def test_a_learner_that_has_lost_its_lease_cannot_publish(serve, tmp_path):
    service = serve()
    policy = service.create()
    policy.ok("/transitions", STEP)
    service.freeze_learner()
    policy.ok("/transitions?wait=stored", STEP)
    with pytest.raises(published.Superseded):
        PolicyLearner(Store(str(tmp_path / "qloop-data")), 1, "a former learner").take_turn()


def test_ids_are_remembered_across_workers_and_restarts(serve):
    service = serve("--workers", 2)
    name = service.create().name
    keyed = {"headers": {"Idempotency-Key": "k"}}

    def send(_):
        return Client(service.url).policy(name).ok("/transitions", [STEP] * 2, **keyed)["accepted"]

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(send, range(40))) == 2
    service.kill()
    policy = serve().policy(name)
    assert policy.ok("/transitions", [STEP] * 2, **keyed)["duplicates"] == 2
    refused = policy.post("/transitions", [STEP | {"id": "new"}, STEP | {"id": "k", "reward": 2}])
    assert (refused.status, refused.json()["field"]) == (409, "id")
    assert policy.describe()["transitions"]["stored"] == 2


def test_a_broken_stream_can_be_sent_again_whole(front):
    policy = front.create()
    lines = [json.dumps(STEP | {"state": number}).encode() + b"\n" for number in range(10)]
    with closing(Duplex(policy, "", "Idempotency-Key: upload")) as stream:
        stream.send(b"".join(lines[:4]) + lines[4][:9])
        assert stream.totals()["accepted"] == 4
    summary = policy.stream(b"".join(lines), **{"Idempotency-Key": "upload"}).json()
    assert (summary["accepted"], summary["duplicates"]) == (6, 4)
    changed = policy.stream(b"".join(lines[1:]), **{"Idempotency-Key": "upload"}).json()
    assert (changed["rejected"], changed["errors"][0]["status"]) == (9, 409)


def test_no_worker_answers_from_before_an_applied_post(serve):
    service = serve("--workers", 4)
    name = service.create(learning={"alpha": 1}).name
    for reward in range(300):
        Client(service.url).policy(name).ok("/transitions", [0, 0, reward, None, True])
        assert Client(service.url).policy(name).q(0)[0] == reward


def test_a_network_resumes_with_its_optimiser_target_and_replay(serve, tmp_path):
    service = serve()
    policy = service.create("dqn", state_size=1)
    policy.post("/transitions", [[[n / 100], 0, 1, [0]] for n in range(100)])
    until(lambda: policy.describe()["transitions"]["applied"] == 100)
    service.kill()
    store = Store(str(tmp_path / "qloop-data"))
    with store.reading() as connection:
        saved = safetensors.numpy.load(published.learner_state(connection, 1))
    resumed = PolicyLearner(store, 1, "another learner").state.learner
    assert (len(resumed.replay), resumed.updates) == (100, saved["counts"][1])
    for name in ("momentum", "variance", "target"):
        assert saved[name].any()
        assert (resumed.snapshot()[name] == saved[name]).all()


def test_sigterm_finishes_what_was_accepted_and_closes_streams(serve):
    service = serve("--workers", 2)
    policy, family = service.create(), service.family()
    with (
        closing(Duplex(policy, "?wait=stored")) as stream,
        policy.socket(max_queue=None) as socket,
        policy.connect(),
    ):
        stream.send(b"[0,0,1,1]\n[0,0,1,1]\n[0,0,")
        assert stream.totals()["accepted"] == 2
        for _ in range(500):
            socket.send(json.dumps({"op": "step", **STEP}))
        service.process.terminate()
        last = stream.totals()
        assert (last["status"], last["line"], last["accepted"]) == (503, 2, 2)
        answered = []
        with pytest.raises(faults.WebSocketException, match="1012"):
            answered.extend(socket)
        assert service.process.wait(10) == 0
    until(lambda: not any(map(is_running, family)), 2)
    counts = serve().policy(policy.name).describe()["transitions"]
    assert counts["stored"] == counts["applied"] == 2 + len(answered)


def test_a_damaged_policy_does_not_hold_up_the_others(serve, tmp_path):
    service = serve()
    names = [service.create().name for _ in range(2)]
    service.stop()
    with closing(sqlite3.connect(tmp_path / "qloop-data/qloop.sqlite")) as database, database:
        database.execute("UPDATE snapshots SET data = x'c1' WHERE policy = 1")
    service = serve()
    assert service.policy(names[1]).ok("/transitions", STEP)["applied"]
    service.await_log("could not learn policy 1")


def test_with_the_learner_down_actions_go_on_and_posts_are_held_back(serve):
    service = serve("--max-lag", 10)
    policy = service.create()
    policy.ok("/transitions", STEP)
    learner = service.freeze_learner()
    late = policy.post("/transitions", [STEP] * 11)
    assert (late.status, late.json()["applied"], "learner" in late.json()["reason"]) == (
        202,
        False,
        True,
    )
    refused, step = policy.post("/transitions", STEP), policy.post("/step", STEP)
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert (step.status, step.json()["stored"], step.json()["action"] in (0, 1)) == (
        429,
        False,
        True,
    )
    with closing(Duplex(policy)) as stream:
        stream.send(b"[0,0,1,1]\n")
        assert policy.ok("/act", {"state": 0})["action"] == 0
        assert policy.describe()["transitions"]["stored"] == 12
        learner.resume()
        assert stream.totals()["accepted"] == 1


def writes_fail_and_actions_go_on(policy):
    refused, step = policy.post("/transitions", STEP), policy.post("/step", STEP | {"id": "again"})
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    assert (step.status, step.json()["stored"], step.json()["action"] in (0, 1)) == (
        503,
        False,
        True,
    )
    assert policy.ok("/act", {"state": 0})["known"]
    assert policy.client.request("GET", "/readyz").status == 200


@pytest.mark.skipif(sys.platform != "linux", reason="sets other processes' file size limits")
def test_a_full_disk_refuses_writes_until_there_is_room(serve):
    service = serve()
    policy = service.create()
    policy.ok("/transitions", STEP)
    for size in (1, resource.RLIM_INFINITY):
        for process in service.family():
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        if size == 1:
            writes_fail_and_actions_go_on(policy)
    assert policy.ok("/transitions", STEP)["applied"]
    assert policy.describe()["transitions"]["stored"] == 2


def test_a_locked_store_refuses_writes_while_actions_go_on(serve, tmp_path):
    policy = serve().create()
    policy.ok("/transitions", STEP)
    with closing(sqlite3.connect(tmp_path / "qloop-data/qloop.sqlite")) as database:
        database.execute("BEGIN IMMEDIATE")
        writes_fail_and_actions_go_on(policy)
    assert policy.ok("/step?wait=applied", STEP | {"id": "again"})["stored"]
    assert policy.describe()["transitions"]["stored"] == 2


def test_idle_and_slow_clients_do_not_starve_others(front):
    policy = front.create()
    idle = [Duplex(policy) for _ in range(200)]
    slow = [policy.connect() for _ in range(100)]
    for connection in slow:
        connection.sendall(policy.head("/act", "Content-Length: 1000000") + b"{")
    assert policy.ok("/transitions", STEP)["applied"]
    assert policy.describe()["transitions"]["applied"] == 1
    for client in idle + slow:
        client.close()


def test_a_client_that_never_reads_is_no_longer_read_from(front):
    policy = front.create(actions=1000)
    request = policy.head("/q", "Content-Length: 11") + b'{"state":0}'
    with policy.connect() as connection:
        connection.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(2000):
                connection.sendall(request * 1000)
        assert policy.q(0) == [0] * 1000


def test_a_copy_of_a_busy_store_is_consistent_and_can_be_served(serve, tmp_path):
    service = serve()
    faults.create_books(service)
    finish = faults.start_senders(service.url, seed=1)
    until(lambda: service.policy("books").describe()["transitions"]["applied"] > 200)
    qloop("store", "copy", "qloop-data", "backup", cwd=tmp_path)
    finish()
    faults.check_books(serve("--store", "backup").policy("books"), [])
    for source, says in (("qloop-data", "already in use"), ("nowhere", "there is no store")):
        assert says in qloop("store", "copy", source, "backup", cwd=tmp_path, check=False).stderr

"""Limits and retention."""

import json
import time
from contextlib import closing

import numpy as np
import pytest

from qloop.models.files.packed import pack
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import blank_network_policy
from qloop.models.spaces import Actions, VectorStates
from qloop.models.spaces.layouts import OneOf
from qloop.service.learner.chores import prune
from qloop.service.settings import Settings
from qloop.service.store import catalogue, entries, log, schema, versions
from qloop.service.store.database import Store

from ..policies import network
from ..services import until

STEP = {"state": 0, "action": 0, "reward": 1, "next_state": 1}


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("route", "message", "says"),
    [
        ("/act", {"state": nested(17)}, "nested 16 deep"),
        ("/act", {"state": "x" * 16_385}, "16,384 characters"),
        ("/act", {"states": [0] * 100_001}, "100,000 items"),
        ("/q", {"states": [0] * 2001}, "2,000 states"),
        ("/transitions", STEP | {"id": "x" * 201}, "200 characters"),
    ],
    ids=["depth", "state", "batch", "values", "id"],
)
def test_input_past_a_limit_is_refused_with_the_limit(api, route, message, says):
    reply = api.create(actions=1000).post(route, message)
    assert (reply.status, says in reply.json()["detail"]) == (422, True)


def test_a_network_past_the_limit_is_not_created(api):
    blank = {"kind": "dqn", "actions": 2, "state_size": 10**6, "hidden": [10**6]}
    assert "25,000,000 weights" in api.policy("huge").request("PUT", "", blank).json()["detail"]


def test_states_that_unpack_to_gigabytes_are_refused(front):
    states = VectorStates((100_000,), layout=OneOf(100_000))
    design, random = Architecture(hidden=(2,)), np.random.default_rng(0)
    wide = blank_network_policy(states, Actions(2), NetworkLearning(), random, design)
    policy = front.policy("one-hot")
    policy.ok("/versions", body=pack(wide))
    assert "up to 671 items" in policy.post("/q", {"states": [0] * 10**5}).json()["detail"]
    assert "up to 335 items" in policy.post("/transitions", [STEP] * 10**5).json()["detail"]


def test_a_body_past_the_limit_is_refused_before_it_is_sent(api):
    policy = api.create()
    with policy.connect() as connection:
        connection.sendall(policy.head("/act", f"Content-Length: {32 * 2**20 + 1}"))
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_headers_past_the_limit_are_refused(front):
    with front.create().connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nLong: ")
        for _ in range(2000):
            connection.sendall(b"x" * 2**16)


def test_a_line_past_the_limit_is_rejected_and_the_stream_goes_on(api):
    summary = api.create().stream(b"[0,0,1,1]\n" + b" " * 2**22 + b"[0,0,1,1]\n[0,0,1,1]").json()
    assert (summary["accepted"], summary["errors"][0]["status"]) == (2, 413)


def test_a_full_table_refuses_new_states_and_learns_known_ones(serve):
    policy = serve("--max-states", 3).create()
    reused = [STEP | {"state": state, "id": "one"} for state in "abc"]
    assert policy.post("/transitions", reused).status == 409  # which takes up no room
    lines = b"".join(b"[%d,0,1,0]\n" % state for state in (0, 1, 2, 3, 0))
    summary = policy.stream(lines).json()
    assert (summary["accepted"], summary["errors"][0]["line"]) == (4, 4)
    refused, step = policy.post("/transitions", [9, 0, 1, 0]), policy.post("/step", [9, 0, 1, 0])
    assert (refused.status, "table is full" in refused.json()["detail"]) == (422, True)
    assert (step.status, step.json()["stored"], "action" in step.json()) == (422, False, True)
    assert policy.ok("/transitions", [2, 0, 1, 9])["accepted"] == 1


def test_a_table_of_long_states_is_full_sooner(serve, tmp_path):
    smaller = "import qloop.models.limits as limits\nlimits.PACKED_BYTES = 5000"
    (tmp_path / "sitecustomize.py").write_text(smaller)
    service = serve(env={"PYTHONPATH": str(tmp_path)})
    policy = service.create()
    at_once = [[letter * 1000, 0, 1, 0] for letter in "vwxyz"]
    assert policy.post("/transitions", at_once).status == 422
    statuses = [policy.post("/transitions", [letter * 1000, 0, 1, 0]).status for letter in "abcde"]
    assert statuses == [200] * 4 + [422]
    too_large = json.dumps({letter * 1000: [0, 1] for letter in "abcde"}).encode()
    assert "5,000 bytes" in policy.post("/versions", body=too_large).json()["detail"]


def exported(policy, query=""):
    header, *lines = map(
        json.loads, policy.request("GET", f"/transitions{query}").data.splitlines()
    )
    return header["log"], lines


def test_the_log_is_read_back_from_any_revision(api):
    policy = api.create()
    steps = [STEP | {"state": state} for state in (7, "seven", [7, "a"], str(2**60))]
    last = policy.ok("/transitions", {"transitions": steps, "id": "batch"})["revision"]
    header, lines = exported(policy)
    assert (header["policy"]["actions"]["count"], header["pruned"]) == (2, 0)
    assert all(step.items() < line.items() for step, line in zip(steps, lines, strict=True))
    assert [
        (line["revision"], line["id"]) for line in exported(policy, f"?since={last - 1}")[1]
    ] == [(last, "batch")]


def test_an_old_log_is_pruned_and_its_ids_outlive_it(serve):
    service = serve()
    policy = service.create(learning={"alpha": 1})
    revision = policy.ok("/transitions", STEP | {"id": "once"})["revision"]
    service.stop()
    policy = serve("--keep-days", 0).policy(policy.name)
    until(lambda: exported(policy)[0]["pruned"] == revision)
    assert (exported(policy)[1], policy.q(0)) == ([], [1, 0])
    assert policy.ok("/transitions", STEP | {"id": "once"})["duplicates"] == 1


@pytest.fixture
def store(location):
    with closing(Store(location)) as opened:
        yield opened


def logged(connection, name, rows, consumed):
    """A policy with a replay of 2, and so many log rows of one transition and 1 kB each."""
    policy = catalogue.create(connection, name, network(replay=2), "blank").id
    for row in range(rows):
        message = entries.message("", str(row), [entries.Transition(bytes(1000), 0, 0.0)])
        log.append(connection, policy, [log.Submission([message])], 1000)
    this = schema.policies.update().where(schema.policies.c.id == policy)
    connection.execute(this.values(revision=1 + consumed))
    return policy


def rows_left(store, policy):
    with store.reading() as connection:
        return sum(isinstance(entry.content, list) for entry in log.read(connection, policy, 0))


def test_what_is_not_consumed_or_still_in_replay_is_never_pruned(store):
    with store.writing() as connection:
        policy = logged(connection, "p", rows=10, consumed=7)
    prune(store, Settings(keep_days=0, keep_gb=0))
    assert rows_left(store, policy) == 3 + 2


def test_the_largest_logs_give_way_first(store):
    with store.writing() as connection:
        small, large = (logged(connection, str(rows), rows, rows) for rows in (10, 100))
    prune(store, Settings(keep_gb=50 * 1100 / 1e9))
    assert (rows_left(store, small), rows_left(store, large)) == (10, pytest.approx(40, abs=1))


def test_ids_are_forgotten_only_after_their_time(store):
    with store.writing() as connection:
        log.file_ids(connection, logged(connection, "p", rows=2, consumed=2))
        for message_id, hours in ((b"\0" + b"0", 23.9), (b"\0" + b"1", 24.1)):
            one = schema.id_blocks.update().where(schema.id_blocks.c.stem == message_id)
            connection.execute(one.values(time=int(time.time() - hours * 3600)))
    prune(store, Settings())
    with store.reading() as connection:
        assert [row.stem for row in connection.execute(schema.id_blocks.select())] == [b"\0" + b"0"]


def test_only_versions_that_qloop_saved_by_itself_are_pruned(store):
    with store.writing() as connection:
        policy = logged(connection, "p", rows=0, consumed=0)
        for origin in ["loaded", "uploaded"] + ["learned"] * 30:
            versions.add(connection, policy, pack(network()), origin, 1)
    prune(store, Settings())
    with store.reading() as connection:
        kept = [
            row.number for row in connection.execute(schema.versions.select().order_by("number"))
        ]
    assert kept == [1, 2, 3, *range(14, 34)]

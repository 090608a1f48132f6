"""Replicas on PostgreSQL behind nginx, and the files in deploy/."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from qloop.service.supervisor import automatic_workers

from .. import faults
from ..conftest import needs
from ..policies import write_table
from ..services import ROOT, Client, Duplex, Process, free_port, is_running, qloop, until

KEY = "a-key-for-all-the-replicas"
AUTHORIZATION = {"Authorization": f"Bearer {KEY}"}
DEPLOY = ROOT / "deploy"


@pytest.fixture
def proxy(tmp_path):
    """Starts nginx with the given server block, in which 8080 stands for its port."""
    started = []

    def start(configuration):
        port = free_port()
        folders = "".join(
            f"{kind}_temp_path {tmp_path};"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        http = f"access_log off; {folders} {configuration.replace('8080', f'127.0.0.1:{port}')}"
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; pid nginx.pid; events {{}} http {{ {http} }}"
        )
        started.append(
            Process([needs("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], tmp_path)
        )
        until((tmp_path / "nginx.pid").exists)
        return f"http://127.0.0.1:{port}"

    yield start
    for process in started:
        process.kill()


def in_front_of(replicas):
    text = (DEPLOY / "nginx.conf").read_text()
    return re.sub(
        r"replica-(\d):8000", lambda found: f"127.0.0.1:{replicas[int(found[1]) - 1].port}", text
    )


def test_replicas_outlast_a_kill_a_pause_and_a_database_restart(serve, postgres, proxy):
    store = postgres.new_store()

    def start(port=0):
        replica = serve("--store", store, port=port, env={"QLOOP_ADMIN_KEY": KEY})
        replica.headers = AUTHORIZATION
        return replica

    def query(sql):
        with psycopg.connect(store) as connection:
            return connection.execute(sql).fetchone()[0]

    def learners_replica():
        pid = int(until(lambda: query("SELECT learner FROM policies")).split()[-2])
        return next(one for one in replicas if one.learner().pid == pid)

    def learning_resumes():
        head = query("SELECT head FROM policies")
        until(lambda: query("SELECT revision FROM policies") > head, 10)

    replicas = [start() for _ in range(3)]
    url, done, statuses = proxy(in_front_of(replicas)), threading.Event(), []
    faults.create_books(Client(url, AUTHORIZATION))
    finish = faults.start_senders(url, 1, AUTHORIZATION)

    def keep_asking():
        books = Client(url, AUTHORIZATION).policy("books")
        while not done.wait(0.01):
            statuses.append(books.post("/act", {"state": 0}).status)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            learning_resumes()
            (killed := learners_replica()).kill()
            learning_resumes()
            replicas[replicas.index(killed)] = start(killed.port)

            (paused := learners_replica()).signal_all(signal.SIGSTOP)
            learning_resumes()
            paused.signal_all(signal.SIGCONT)
            assert learners_replica() is not paused
            learning_resumes()

            postgres.control("stop", "immediate")
            answered = len(statuses)
            until(lambda: len(statuses) > answered + 50)
            postgres.control("start")
            learning_resumes()
        finally:
            done.set()
        asking.result()
    assert set(statuses) == {200}
    acknowledged = [step for sender in finish() for step in sender.acknowledged]
    for replica in replicas:
        faults.check_books(replica.policy("books"), acknowledged)


def test_streams_and_websockets_pass_through_nginx(serve, proxy):
    service = serve(env={"QLOOP_ADMIN_KEY": KEY})
    policy = Client(proxy(in_front_of([service] * 3)), AUTHORIZATION).create()
    with closing(Duplex(policy, "", f"Authorization: Bearer {KEY}")) as stream:
        for line in (1, 2, 3):
            stream.send(b"[0,1,1,1]\n")
            assert stream.totals()["accepted"] == line
    assert policy.stream(b"[0,1,1,1]\n" * 1000 for _ in range(200)).json()["accepted"] == 200_000
    with policy.socket() as socket:
        socket.send(json.dumps({"op": "act", "state": 0}))
        assert json.loads(socket.recv(10))["action"] == 1


@pytest.mark.parametrize("plain", [True, False])
def test_a_proxy_does_not_open_a_service_that_has_no_keys(front, proxy, plain):
    bare = f"server {{ listen 8080; location / {{ proxy_pass {front.url}; }} }}"
    reply = Client(proxy(bare if plain else in_front_of([front] * 3))).request(
        "GET", "/v1/policies"
    )
    assert (reply.status, "through a proxy" in reply.json()["detail"]) == (403, True)


def test_replicas_that_start_together_share_one_version_of_a_file_and_their_keys(
    serve, postgres, tmp_path
):
    write_table(tmp_path / "t.json", {"0": [0.0, 0.0]}, alpha=1)
    store = postgres.new_store()
    with ThreadPoolExecutor(3) as pool:
        first, second, _ = pool.map(lambda _: serve("t.json", "--store", store), range(3))
    assert len(first.policy("t").ok("/versions", method="GET")["versions"]) == 1
    for reward in range(20):
        revision = first.policy("t").ok("/transitions", [0, 0, reward, None, True])["revision"]
        assert (
            second.policy("t").ok("/q", {"state": 0, "min_revision": revision})["q_values"][0]
            == reward
        )
    qloop("keys", "create", "new", "--role", "act", "--store", store)
    assert second.policy("t").post("/q", {"state": 0}).status == 401


def test_a_store_moves_from_sqlite_to_postgresql(serve, postgres, tmp_path):
    service = serve()
    policy = service.create("dqn", state_size=1)
    until(
        lambda: (
            policy.post("/transitions", {"transitions": [[[0], 0, 1, [1]]], "id": "a"}).status
            == 200
        )
    )
    qloop("store", "copy", "qloop-data", store := postgres.new_store(), cwd=tmp_path)
    moved = serve("--store", store)
    assert moved.policy(policy.name).q([0]) == policy.q([0])
    assert (
        moved.policy(policy.name).ok(
            "/transitions", {"transitions": [[[0], 0, 1, [1]]], "id": "a"}
        )["duplicates"]
        == 1
    )
    assert moved.create().ok("/transitions", [0, 0, 1, 1])["applied"]


def test_a_store_that_cannot_be_reached_is_named_without_its_password(tmp_path):
    url = f"postgresql://qloop:hunter2@127.0.0.1:{free_port()}/qloop"
    said = qloop("serve", "--port", 0, "--store", url, cwd=tmp_path, check=False).stderr
    assert ("cannot open the store" in said, "hunter2" in said) == (True, False)


@pytest.mark.parametrize(
    ("files", "workers"),
    [
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "250000 100000"}, 2),
        ({"cpu.max": "1200000 100000"}, 11),
        ({"cpu.max": "max 100000"}, 7),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
    ],
)
def test_workers_follow_the_cgroups_cpu_limit(tmp_path, monkeypatch, files, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert automatic_workers(tmp_path) == workers


def passes(*command):
    secrets = {"POSTGRES_PASSWORD": "x", "QLOOP_ADMIN_KEY": KEY}
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | secrets)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_compose_file_is_valid():
    assert "replica-3" in passes(needs("docker-compose"), "-f", DEPLOY / "compose.yaml", "config")


def test_the_kubernetes_manifests_are_valid():
    checker = Path(sys.executable).with_name("kubernetes-validate")
    assert passes(checker, "--strict", DEPLOY / "kubernetes.yaml").count("passed for") == 3


def test_the_alert_rules_are_valid_and_use_metrics_that_exist(front):
    assert "6 rules found" in passes(needs("promtool"), "check", "rules", DEPLOY / "alerts.yaml")
    front.create("dqn", state_size=1)
    metrics = front.request("GET", "/metrics").data.decode()
    for name in re.findall(r"qloop_\w+", (DEPLOY / "alerts.yaml").read_text()):
        assert re.search(rf"^{name}[ {{]", metrics, re.M), name


def test_a_pooler_may_stand_before_the_database(serve, postgres):
    with postgres.pooled(needs("pgbouncer")) as store:
        service = serve("--store", store, "--workers", 2)
        policy = service.create(learning={"alpha": 1})
        for reward in range(30):
            policy.ok("/transitions", [[0, 1, reward, 0, True]])
            assert policy.q(0) == [0, reward]
        assert service.stop() == 0
    assert "prepared statement" not in service.log


def test_a_worker_that_waits_for_the_database_starts_when_it_is_back_and_can_be_stopped(
    serve, postgres
):
    service = serve("--store", postgres.new_store(), "--workers", 1)
    policy = service.create()

    @contextmanager
    def waiting_worker():
        waits = service.log.count("waiting for the store")
        postgres.control("stop")
        try:
            service.workers()[0].kill()
            until(lambda: service.log.count("waiting for the store") > waits)
            yield
        finally:
            postgres.control("start")

    with waiting_worker():
        assert service.process.poll() is None
    assert policy.q(0) == [0, 0]
    with waiting_worker():
        family = service.family()
        assert service.stop() == 0
        until(lambda: not any(map(is_running, family)))

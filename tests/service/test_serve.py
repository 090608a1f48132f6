"""`qloop serve` as a set of processes: files, restarts and stopping."""

import json
import signal
import sys

import pytest

from qloop.models.files import save_policy

from ..policies import network, write_table
from ..services import Client, is_running, qloop, until

# Hides what Windows lacks, in every process that the service starts.
LIKE_WINDOWS = "import sys\nsys.modules.update(gunicorn=None, uvloop=None, uvicorn_worker=None)\n"


def fresh(service, name):
    """The policy over a new connection, which any worker may accept."""
    return Client(service.url).policy(name)


def test_every_worker_answers_with_what_was_learned_also_after_a_restart(serve, tmp_path):
    write_table(tmp_path / "table.json", {"0": [0.0, 0.0]})
    save_policy(network(), tmp_path / "net.pt")
    written = {file: file.read_bytes() for file in tmp_path.iterdir()}
    service = serve("table.json", "net.pt", "--workers", 2)
    learned = {}
    for name, state in (("table", 0), ("net", [0, 0, 0, 1])):
        before = service.policy(name).q(state)
        service.policy(name).ok("/transitions", [state, 1, 5, None, True])
        answers = [fresh(service, name).q(state) for _ in range(30)]
        assert answers == [answers[0]] * 30
        assert answers[0] != before
        learned[name] = state, answers[0]
    service.kill()
    service = serve("table.json", "net.pt")
    for name, (state, values) in learned.items():
        assert service.policy(name).q(state) == values
        assert service.policy(name).ok("/transitions", [state, 1, 5, None, True])["applied"]
    assert {file: file.read_bytes() for file in written} == written


def test_a_changed_file_becomes_a_new_version(serve, tmp_path):
    write_table(tmp_path / "table.json", {"0": [1.0, 2.0]})
    service = serve("table.json")
    service.policy("table").ok("/transitions", [7, 0, 1, None, True])
    service.stop()
    write_table(tmp_path / "table.json", {"0": [4.0, 3.0]})
    reply = serve("table.json").policy("table").ok("/q", {"states": [0, 7]})
    assert (reply["q_values"], reply["version"]) == ([[4, 3], [0, 0]], 2)


def test_files_that_cannot_be_loaded_are_named_and_the_rest_served(serve, tmp_path):
    folder = tmp_path / "policies"
    for name in ("good.json", "twin.json"):
        write_table(folder / name, {"0": [1.0, 2.0]})
    save_policy(network(), folder / "twin.pt")
    (folder / "cut.pt").write_bytes((folder / "twin.pt").read_bytes()[:500])
    (folder / "junk.json").write_text("{")
    (folder / "notes.txt").write_text("not a policy")
    service = serve(folder)
    assert [p["name"] for p in service.request("GET", "/v1/policies").json()["policies"]] == [
        "good"
    ]
    assert "cut.pt was not loaded: not a whole TorchScript" in service.log
    assert "junk.json was not loaded: not valid JSON" in service.log
    assert "twin.pt would also be named 'twin'" in service.log
    assert "notes" not in service.log


@pytest.mark.parametrize("like_windows", [False, True])
def test_ctrl_c_stops_everything_cleanly(serve, tmp_path, like_windows):
    (tmp_path / "sitecustomize.py").write_text(LIKE_WINDOWS if like_windows else "")
    service = serve("--workers", 2, env={"PYTHONPATH": str(tmp_path)})
    policy = service.create(learning={"alpha": 1})
    assert policy.stream(b"[0,1,2,0]").json()["applied"]
    with policy.socket() as socket:
        socket.send('{"op": "act", "state": 0}')
        assert '"action":1' in socket.recv(10)
    assert ("there is one worker" in service.log) == like_windows
    assert len(service.workers()) == (0 if like_windows else 2)
    family = service.family()
    service.signal_all(signal.SIGINT)
    assert service.process.wait(10) == 0
    until(lambda: not any(map(is_running, family)), 5)
    assert "Traceback" not in service.log
    assert "restarting" not in service.log


def test_nothing_outlives_a_killed_supervisor(serve):
    service = serve("--workers", 2)
    service.learner()
    family = service.family()
    service.process.kill()
    assert until(lambda: not any(map(is_running, family)), 15)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the processes' memory maps")
def test_only_the_learner_of_a_network_imports_torch(serve):
    service = serve()

    def with_torch():
        return [p for p in service.family() if any("torch" in m.path for m in p.memory_maps())]

    service.create().ok("/transitions", [0, 0, 1, 1])
    assert with_torch() == []
    policy = service.create("dqn", state_size=1)
    policy.post("/transitions", [[0], 0, 1, [1]])
    policy.q([0])
    assert until(with_torch) == [service.learner()]


def test_a_port_in_use_is_a_clear_error(front, tmp_path):
    done = qloop("serve", "--port", front.port, cwd=tmp_path, check=False)
    assert (done.returncode, "choose another" in done.stderr) == (1, True)


def test_an_unknown_setting_is_an_error(tmp_path):
    done = qloop("serve", cwd=tmp_path, check=False, env={"QLOOP_WORKER": "2"})
    assert (done.returncode, "did you mean 'QLOOP_WORKERS'" in done.stderr) == (1, True)


def test_a_closed_terminal_stops_it_in_order(serve, tmp_path):
    service = serve("--log-format", "json", env={"WEB_CONCURRENCY": ""})
    service.workers()[0].kill()
    service.await_log("SIGKILL")
    service.create()
    family = service.family()
    service.signal_all(signal.SIGHUP)
    assert service.process.wait(15) == 0
    assert until(lambda: not any(map(is_running, family)), 5)
    assert json.loads(service.log.splitlines()[-1])["event"] == "stopping"
    assert all(line.startswith("{") for line in service.log.splitlines())
    assert [path.name for path in tmp_path.glob("qloop-*")] == ["qloop-data"]


def test_creating_a_trained_policy_again_needs_only_its_kind_actions_and_size(serve, tmp_path):
    for file in ("table.json", "net.pt"):
        qloop("train", "GridWorld-v0", "--out", file, "--steps", 16, cwd=tmp_path)
    service, actions = serve("table.json", "net.pt"), ["up", "down", "left", "right"]
    asked = [("table", {"kind": "table"})] + [
        ("net", {"kind": "dqn", "state_size": n}) for n in (25, 1)
    ]
    replies = [
        service.policy(name).request("PUT", "", {"actions": actions, **more})
        for name, more in asked
    ]
    assert [reply.status for reply in replies] == [200, 200, 409]


def test_without_torch_a_network_is_served_and_says_once_why_it_does_not_learn(serve, tmp_path):
    save_policy(network(), tmp_path / "net.pt")
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None")
    service = serve("net.pt", env={"PYTHONPATH": str(tmp_path)})
    policy, state = service.policy("net"), [0, 0, 0, 1]
    before = policy.q(state)
    for _ in range(2):
        assert "needs torch" in policy.post("/transitions", [state, 0, 1, state]).json()["reason"]
    assert policy.ok("/rollback", {"version": 1})["applied"]
    assert (policy.q(state), service.log.count("needs torch")) == (before, 1)
    assert service.create().ok("/transitions", [0, 0, 1, 1])["applied"]

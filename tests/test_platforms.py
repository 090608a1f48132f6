"""What differs from one system to the next. `make windows` runs this file on Windows' Python too.

So it uses nothing from conftest.py, and no signals.
"""

import os
import re
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from qloop.cli import main
from qloop.cli.options import expanded

from .services import QLOOP, ROOT, Client, Process, Service, free_port, is_running, qloop, until

WINDOWS = sys.platform == "win32"
# Makes every IPv6 socket fail as it does on a kernel without IPv6.
NO_IPV6 = """
import errno, socket, sys
def refuse(event, arguments):
    if event == "socket.__new__" and arguments[1] == socket.AF_INET6:
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
sys.addaudithook(refuse)
"""


def has_ipv6():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")


@pytest.fixture
def started():
    """Takes processes, and at the end kills them with all their children."""
    processes = []
    yield lambda process: processes.append(process) or process
    family = [one for p in processes if p.process.poll() is None for one in p.family()]
    for one in family:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    until(lambda: not any(map(is_running, family)))


@pytest.fixture
def service(started, tmp_path):
    return started(Service(tmp_path))


def is_ready(url):
    return Client(url, timeout=20).request("GET", "/readyz").status == 200


def children(process):
    """Those that qloop started, oldest first: without multiprocessing's resource tracker."""
    found = [one for one in process.children() if "resource_tracker" not in str(one.cmdline())]
    return sorted(found, key=lambda one: (one.create_time(), one.pid))


def test_clients_that_reset_at_once_do_not_stop_it(service):
    abortive = struct.pack("HH" if WINDOWS else "ii", 1, 0)
    for _ in range(10):
        clients = [socket.create_connection(("127.0.0.1", service.port), 20) for _ in range(20)]
        for client in clients:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, abortive)
            client.close()
    assert is_ready(service.url)
    assert "restarting" not in service.log


def test_more_connections_than_windows_can_select_are_all_answered(service):
    policy, body = service.create(), b'{"state": 0}'
    # select() takes 512 sockets in python.org's build, and 2,048 in conda-forge's.
    count = 2100 if WINDOWS else 200
    with ExitStack() as stack:
        clients = [stack.enter_context(policy.connect()) for _ in range(count)]
        for client in clients:
            client.sendall(policy.head("/act", f"Content-Length: {len(body)}") + body)
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
    assert is_ready(service.url)
    assert "restarting" not in service.log


def test_a_restarted_server_serves_again(service):
    policy = service.create(learning={"alpha": 1})
    for reward in (1, 2):
        server = children(psutil.Process(service.process.pid))[-1]
        for process in [server, *server.children()]:
            process.kill()
        until(lambda: service.log.count("the server ended") == reward)  # noqa: B023
        policy = Client(service.url).policy(policy.name)
        assert policy.stream(b"[0,1,%d,0,true]" % reward).json()["applied"]
        with policy.socket() as stream:
            stream.send('{"op": "act", "state": 0}')
            assert '"action":1' in stream.recv(20)
        assert policy.q(0) == [0, reward]
    assert "Traceback" not in service.log


def test_nothing_outlives_the_supervisor(service):
    family = service.family()
    service.process.kill()
    assert until(lambda: not any(map(is_running, family)))


@needs_ipv6
@pytest.mark.parametrize("host", [[], ["--host", "localhost"]])
def test_both_addresses_of_localhost_are_served(started, tmp_path, host):
    service = started(Service(tmp_path, *host))
    assert service.url == f"http://127.0.0.1:{service.port}"
    assert Client(f"http://[::1]:{service.port}").create().q(0) == [0, 0]


@needs_ipv6
def test_a_port_that_is_taken_on_ipv6_alone_is_taken(tmp_path):
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as other:
        done = qloop("serve", "--port", other.getsockname()[1], cwd=tmp_path, check=False)
    assert (done.returncode, "choose another" in done.stderr) == (1, True)


def test_it_serves_without_ipv6(started, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_IPV6)
    service = started(Service(tmp_path, env={"PYTHONPATH": str(tmp_path)}))
    assert service.create().q(0) == [0, 0]
    with pytest.raises(OSError):
        socket.create_connection(("::1", service.port), 20)


def test_a_star_for_the_origins_names_no_files(started, tmp_path):
    (tmp_path / "a-file").touch()
    service = started(Service(tmp_path, "--origins", "*"))
    reply = service.request("GET", "/readyz", headers={"Origin": "https://game.example"})
    assert reply.headers["Access-Control-Allow-Origin"] == "https://game.example"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("serve * --origins *", "serve a.json b.json c[1].json --origins *"),
        ("plot ?.json c[1].json none*", "plot a.json b.json c[1].json none*"),
        ("train --from a.* --without a.*", "train --from a.json --without a.*"),
        ("keys create me --policy *", "keys create me --policy *"),
        ("serve --store postgresql://u:$$%HOME%@db", "serve --store postgresql://u:$$%HOME%@db"),
        ("serve --store ~/data --unknown *", "serve --store home/data --unknown *"),
    ],
)
def test_only_paths_are_expanded_for_windows(tmp_path, monkeypatch, given, wanted):
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, "home")
    for file in ("a.json", "b.json", "c[1].json"):
        (tmp_path / file).touch()
    name, *arguments = given.split()
    assert [name, *expanded(main.commands[name], arguments)] == wanted.split()


@pytest.mark.skipif(not WINDOWS, reason="elsewhere the shell does it")
def test_wildcards_in_paths_reach_the_command(tmp_path):
    (tmp_path / "junk.json").write_text("{")
    assert "junk.json was not loaded" in qloop("serve", "*.json", cwd=tmp_path, check=False).stderr


def test_a_demo_on_a_taken_port_has_its_own_service_and_ends_with_it(started, service, tmp_path):
    # Creating what the demo looks for makes the other service pass for its own.
    service.policy("gridworld").ok("", {"kind": "table", "actions": 4}, "PUT")
    demo = started(Process([*QLOOP, "demo", "--port", service.port], tmp_path))
    until(lambda: "$ qloop train" in demo.log or demo.process.poll() is not None, 90)
    own = Client(demo.await_log(r"fill in: (http://[\d.:]+)")[1])
    assert f"Port {service.port} is taken, so this demo uses {own.port}" in demo.log
    until(lambda: own.policy("gridworld").describe()["transitions"]["applied"])
    assert service.policy("gridworld").describe()["transitions"]["stored"] == 0
    family = demo.family()
    children(family[0])[0].kill()
    assert demo.process.wait(30) == 1
    assert "the demo's service has ended" in demo.log
    assert "Traceback" not in demo.log
    assert until(lambda: not any(map(is_running, family)))


@pytest.mark.skipif(not WINDOWS, reason="test_docs.py does it in sh")
@pytest.mark.timeout(900)
def test_the_readme_runs_in_cmd(started, tmp_path):
    port = free_port()
    env = os.environ | {"QLOOP_PORT": str(port)}
    readme = (ROOT / "README.md").read_text("utf-8").replace(":8000", f":{port}")
    printed = ""
    for line in "".join(re.findall(r"^```sh\n(.*?)^```", readme, re.M | re.S)).splitlines():
        if line.startswith("qloop serve"):
            started(Process(["cmd", "/c", line], tmp_path, env)).await_log("serving at")
        elif not line.startswith("pip install"):  # wine.sh has done that
            line = line.replace("qloop demo", "qloop demo --once")
            done = subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True)
            assert done.returncode == 0, (line, done.stdout, done.stderr)
            assert b"Traceback" not in done.stderr, done.stderr
            printed += done.stdout.decode(errors="replace")
    assert "'action': " in printed

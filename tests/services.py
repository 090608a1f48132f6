"""Real qloop processes, and a small HTTP client for them."""

import json
import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import psutil
import urllib3
from websockets.sync.client import connect

ROOT = Path(__file__).parent.parent
QLOOP = [sys.executable, "-m", "qloop"]


def qloop(*arguments, cwd=None, check=True, env=None):
    command = [*QLOOP, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, env=environment)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def until(condition, seconds=30):
    """Waits for the condition to give something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


class Client:
    def __init__(self, url, headers=None, timeout=60):
        self.url, self.headers = url, headers or {}
        self.port = int(url.rsplit(":", 1)[1])
        self.pool = urllib3.PoolManager(retries=False, timeout=timeout, maxsize=16)

    def request(self, method, path, message=None, body=None, headers=None, **options):
        if message is not None:
            body = json.dumps(message).encode()
        headers = {**self.headers, **(headers or {})}
        return self.pool.request(method, self.url + path, body=body, headers=headers, **options)

    def policy(self, name):
        return Policy(self, name)

    def create(self, kind="table", actions=2, **more):
        policy = self.policy(f"p{uuid.uuid4().hex[:10]}")
        reply = policy.request("PUT", "", {"kind": kind, "actions": actions, **more})
        assert reply.status == 201, reply.data
        return policy


class Policy:
    def __init__(self, client, name):
        self.client, self.name, self.path = client, name, f"/v1/policies/{name}"

    def request(self, method, route, message=None, **options):
        return self.client.request(method, self.path + route, message, **options)

    def post(self, route, message=None, **options):
        return self.request("POST", route, message, **options)

    def ok(self, route, message=None, method="POST", **options):
        reply = self.request(method, route, message, **options)
        assert reply.status in (200, 201), reply.data
        return reply.json()

    def q(self, state):
        return self.ok("/q", {"state": state})["q_values"]

    def describe(self):
        return self.ok("", method="GET")

    def settle(self):
        """Waits until the learner has done all that it will with what it was sent."""
        until(lambda: not self.describe()["live"]["busy"])

    def stream(self, body, query="", **headers):
        headers = {"Content-Type": "application/x-ndjson", **headers}
        return self.post("/transitions" + query, body=body, headers=headers)

    def socket(self, query="", **options):
        options.setdefault("additional_headers", self.client.headers)
        return connect(f"ws{self.client.url[4:]}{self.path}/stream{query}", proxy=None, **options)

    def head(self, route, *headers):
        lines = [f"POST {self.path}{route} HTTP/1.1", "Host: localhost", *headers, "", ""]
        return "\r\n".join(lines).encode()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.client.port), timeout=30)


class Duplex:
    """An NDJSON request that stays open, on a bare socket."""

    def __init__(self, policy, query="", *headers):
        self.socket = policy.connect()
        kinds = ["Content-Type: application/x-ndjson", "Accept: application/x-ndjson"]
        head = policy.head("/transitions" + query, "Transfer-Encoding: chunked", *kinds, *headers)
        self.socket.sendall(head)
        self.replies = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(b"%x\r\n%b\r\n" % (len(data), data))

    def totals(self):
        for line in self.replies:
            if line.startswith(b"{"):
                return json.loads(line)
        return None

    def close(self):
        self.replies.close()
        self.socket.close()


class Process:
    """A command in a process group of its own, with its output kept in a file."""

    def __init__(self, command, folder, env=None, **options):
        self.log_file = Path(folder) / f"{uuid.uuid4().hex[:8]}.log"
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*map(str, command)],
                cwd=folder,
                # A killed service cannot remove its temporary folder.
                env={**os.environ, "TMPDIR": str(folder), **(env or {})},
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )

    @property
    def log(self):
        return self.log_file.read_text()

    def await_log(self, pattern):
        until(lambda: re.search(pattern, self.log) or self.process.poll() is not None)
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def family(self):
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self):
        self.process.terminate()
        return self.process.wait(15)

    def kill(self):
        family = self.family() if self.process.poll() is None else []
        self.signal_all(signal.SIGKILL)
        self.process.wait()
        until(lambda: not any(map(is_running, family)))


class Service(Process, Client):
    """`qloop serve`, ready for requests."""

    def __init__(self, folder, *arguments, port=0, command=QLOOP, **options):
        Process.__init__(self, [*command, "serve", "--port", port, *arguments], folder, **options)
        Client.__init__(self, self.await_log(r"serving at (http://[\w.:]+)")[1])
        self.url = self.url.replace("0.0.0.0", "127.0.0.1")
        assert self.request("GET", "/readyz").status == 200

    def learner(self):
        """The learner's process, which alone runs at a lower priority."""
        mine = psutil.Process().nice()
        return until(lambda: [p for p in self._living() if p.nice() > mine])[0]

    def freeze_learner(self):
        """Suspends it at a moment when it does not hold SQLite's write lock."""
        learner = self.learner()
        path = self.log_file.parent / "qloop-data" / "qloop.sqlite"
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("BEGIN IMMEDIATE")
            learner.suspend()
            until(lambda: learner.status() == psutil.STATUS_STOPPED)
        return learner

    def workers(self):
        return [p for p in self._living()[1:] if p.ppid() != self.process.pid]

    def _living(self):
        return [process for process in self.family() if is_running(process)]

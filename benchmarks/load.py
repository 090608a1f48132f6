"""Servers on one core, and load from wrk on the other."""

import json
import os
import re
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import urllib3

SERVER_CORE, LOAD_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(command: Sequence[object], folder: Path, env: Mapping[str, str]) -> Iterator[int]:
    """Runs the command, with all its processes on the server's core. Gives its process id."""
    with (folder / "server.log").open("ab") as log:
        process = subprocess.Popen(
            ["taskset", "-c", SERVER_CORE, *map(str, command)],
            cwd=folder,
            env={**os.environ, "OMP_NUM_THREADS": "1", **env},
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def first_answer(url: str, message: Any, headers: Mapping[str, str]) -> Any:
    """The reply, once the server has come up."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(urllib3.exceptions.HTTPError):
            reply = urllib3.request("POST", url, json=message, headers=headers, retries=False)
            if reply.status == 200:
                return reply.json()
        time.sleep(0.01)
    raise TimeoutError(f"{url} did not answer")


def wrk(
    url: str, message: Any, headers: Mapping[str, str], connections: int, seconds: int
) -> float:
    """Requests a second. Any failed request is an error."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(message)}]==]\n')
        script.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", script.name]
        for name, value in {"Content-Type": "application/json", **headers}.items():
            options += ["-H", f"{name}: {value}"]
        output = subprocess.check_output(
            ["taskset", "-c", LOAD_CORE, "wrk", *options, url], text=True
        )
    rate = re.search(r"Requests/sec:\s+([\d.]+)", output)
    if rate is None or "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    return float(rate[1])


def spread(samples: Sequence[float]) -> str:
    return f"{statistics.median(samples):,.0f} ({min(samples):,.0f} to {max(samples):,.0f})"

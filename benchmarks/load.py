"""Servers on one core, and load from wrk on the other."""

import json
import os
import re
import shutil
import signal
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
_NUMBERING = """
local count, before, after = 0, wrk.body:match("^(.*)NUMBER(.*)$")
function request()
  count = count + 1
  local start, named = before:gsub("CLIENT", count %% %d)
  local number = named > 0 and math.floor(count / %d) or count %% %d
  return wrk.format(nil, nil, nil, start .. number .. after)
end
"""


@contextmanager
def running(
    command: Sequence[object], folder: Path, env: Mapping[str, str], pinned: bool = True
) -> Iterator[int]:
    """Runs the command, on the server's core if `pinned`, or else on both. Gives its process id."""
    cores = SERVER_CORE if pinned else f"{SERVER_CORE},{LOAD_CORE}"
    with (folder / "server.log").open("ab") as log:
        process = subprocess.Popen(
            ["taskset", "-c", cores, *map(str, command)],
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
            reply = urllib3.request(
                "GET" if message is None else "POST",
                url,
                json=message,
                headers=headers,
                retries=False,
            )
            if reply.status == 200:
                return reply.json()
        time.sleep(0.01)
    raise TimeoutError(f"{url} did not answer")


def wrk(
    url: str,
    message: Any,
    headers: Mapping[str, str],
    connections: int,
    seconds: int,
    numbers: int = 2**31,
) -> float:
    """Requests a second. Any failure is an error.

    NUMBER in the message counts up: if CLIENT comes before it, for each connection apart.
    """
    if shutil.which("wrk") is None:
        raise SystemExit("this benchmark needs wrk, which is not installed")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f'wrk.method = "POST"\nwrk.body = [==[{json.dumps(message)}]==]\n')
        if "NUMBER" in json.dumps(message):
            script.write(_NUMBERING % (connections, connections, numbers))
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

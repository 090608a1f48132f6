"""qloop and its peers, each serving the same network on the server's core."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from qloop.models.files import save_policy
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks.layers import Linear, Relu
from qloop.models.networks.network import blank_network
from qloop.models.policy import NetworkDescription, Policy
from qloop.models.spaces import Actions, VectorStates
from tests.services import Client, free_port

from .load import first_answer, running
from .peers import HERE, python_with

KEY = "the-benchmark-admin-key"
HEADERS = {"Authorization": f"Bearer {KEY}"}
SMALL, LARGE = (4, 128, 128, 2), (128, 512, 512, 18)
MOSEC = {
    "mosec": 1,
    "mosec, batches of 8": 8,
    "mosec, batches of 16": 16,
    "mosec, batches of 32": 32,
}
PEERS = [*MOSEC, "FastAPI", "plain Flask"]


@dataclass(frozen=True)
class Running:
    url: str
    pid: int

    def client(self) -> Any:
        return Client(self.url, HEADERS)


@contextmanager
def network_files(sizes: Sequence[int]) -> Iterator[Path]:
    """A folder with net.pt and net.onnx."""
    layers = tuple(layer for pair in pairwise(sizes) for layer in (Linear(*pair), Relu()))[:-1]
    states, learning = VectorStates((sizes[0],)), NetworkLearning(epsilon=0.05, scaling_steps=0)
    description = NetworkDescription(
        actions=Actions(sizes[-1]), states=states, layers=layers, learning=learning
    )
    policy = Policy(description, blank_network(layers, states, np.random.default_rng(0)))
    with tempfile.TemporaryDirectory() as folder:
        save_policy(policy, Path(folder, "net.pt"))
        save_policy(policy, Path(folder, "net.onnx"))
        yield Path(folder)


@contextmanager
def qloop(folder: Path, *paths: object, pinned: bool = True) -> Iterator[Running]:
    """With default settings, a new store, and a key."""
    port = free_port()
    with tempfile.TemporaryDirectory(dir=folder) as store:
        command = [sys.executable, "-m", "qloop", "serve", *paths, "--port", port, "--store", store]
        with running(command, folder, {"QLOOP_ADMIN_KEY": KEY}, pinned) as pid:
            first_answer(f"http://127.0.0.1:{port}/readyz", None, {})
            yield Running(f"http://127.0.0.1:{port}", pid)


@contextmanager
def peer(name: str, folder: Path) -> Iterator[Running]:
    port, env = (
        free_port(),
        {"MODEL": "net", "PYTHONPATH": str(HERE), "BATCH": str(MOSEC.get(name))},
    )
    command: list[object]
    if name in MOSEC:
        command = [
            python_with("serving"),
            HERE / "mosec_server.py",
            "--address",
            "127.0.0.1",
            "--port",
            port,
        ]
        command += ["--log-level", "error"]
    elif name == "FastAPI":
        command = [
            python_with("serving"),
            "-m",
            "uvicorn",
            "fastapi_server:app",
            "--port",
            port,
            "--no-access-log",
        ]
    else:
        command = [sys.executable, "-m", "gunicorn", "--threads", 4, "--no-control-socket"]
        command += ["--bind", f"127.0.0.1:{port}", "plain_flask:app"]
    with running(command, folder, env) as pid:
        yield Running(f"http://127.0.0.1:{port}/inference", pid)

"""`/act` beside a plain Flask and TorchScript service. Needs Linux, two cores and wrk."""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from qloop.models.files import save_policy
from qloop.models.layers import Linear, Relu
from qloop.models.network import blank_network
from qloop.models.policy import NetworkDescription, Policy
from qloop.models.spaces import Actions, Numbers

from .load import first_answer, free_port, running, spread, wrk

MESSAGE = {"state": [0.01, -0.2, 0.03, 0.4]}


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        folder, states = Path(name), Numbers((4,))
        layers = (Linear(4, 128), Relu(), Linear(128, 128), Relu(), Linear(128, 2))
        description = NetworkDescription(actions=Actions(2), states=states, layers=layers)
        network = blank_network(layers, states, np.random.default_rng(0))
        save_policy(Policy(description, network), folder / "net.pt")
        ours, theirs, peers = free_port(), free_port(), Path(__file__).with_name("peers")
        gunicorn = ["gunicorn", "--threads", 4, "--no-control-socket", "--pythonpath", peers]
        for command in (
            ["qloop", "serve", "net.pt", "--port", ours],
            [*gunicorn, "-b", f"127.0.0.1:{theirs}", "plain_flask:app"],
        ):
            servers.enter_context(
                running([sys.executable, "-m", *command], folder, {"MODEL": "net"})
            )
        urls = [
            f"http://127.0.0.1:{ours}/v1/policies/net/act",
            f"http://127.0.0.1:{theirs}/inference",
        ]
        assert len({first_answer(url, MESSAGE, {})["action"] for url in urls}) == 1
        for connections in (1, 32):
            runs = [[wrk(url, MESSAGE, {}, connections, 2) for url in urls] for _ in range(3)]
            qloop, plain = zip(*runs, strict=True)
            ratio = statistics.median(qloop) / statistics.median(plain)
            print(f"| {connections} | {spread(qloop)} | {spread(plain)} | {ratio:.1f}× |")


if __name__ == "__main__":
    main()

"""The demo: a service, a table and a network trained for it, and a blank table that learns live."""

import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .clients.python.qloop_client import Client
from .models.errors import Invalid
from .models.files import OWN_FORMATS, default_format, save_policy
from .models.hyperparameters import BLANK_TABLE, changed
from .models.networks.torch_support import require_torch
from .models.policy import TableDescription, table_policy
from .remote import Remote
from .service import supervisor
from .service.listeners import listening
from .service.processes import Child
from .service.settings import Settings
from .training.environments import Environment, Game
from .training.spaces import actions_of, table_states

QLOOP = [sys.executable, "-m", "qloop"]
_GRID = Environment("GridWorld-v0")
_START_SECONDS, _STOP_SECONDS = 60, 15
_STEPS_PER_SECOND = 40


class Service:
    """The demo's own service. Whatever waits on it raises `Invalid` once it has ended."""

    def __init__(self, child: Child, port: int) -> None:
        self._child, self.port, self.url = child, port, f"http://127.0.0.1:{port}"

    def wait_until(self, condition: Callable[[], bool]) -> None:
        while self._child.process.is_alive():
            if condition():
                return
            time.sleep(0.1)
        raise Invalid("the demo's service has ended")

    def await_policy(self, name: str) -> None:
        deadline, served = time.monotonic() + _START_SECONDS, threading.Event()

        def ask() -> None:
            while not served.wait(0.1):
                with suppress(Invalid):
                    Remote(self.url, name).call("GET")
                    served.set()

        # On a thread, since a request is left hanging if the service ends.
        threading.Thread(target=ask, daemon=True).start()
        self.wait_until(lambda: served.is_set() or time.monotonic() > deadline)
        if not served.is_set():
            raise Invalid(f"the demo's service did not come up with {name}")


@contextmanager
def serving(settings: Settings) -> Iterator[Service]:
    """Gives the service once it serves the gridworld, on a free port if its own is taken."""
    # The demo holds the port to its end, so no other service can answer there.
    with listening(settings.host, settings.port, or_any=True) as listeners:
        child = Child("service", "spawn", _serve, settings, listeners)
        child.start()
        try:
            service = Service(child, listeners[0].getsockname()[1])
            service.await_policy("gridworld")
            yield service
        finally:
            child.stop(_STOP_SECONDS)


def _serve(settings: Settings, listeners: list[socket.socket]) -> None:
    # Ctrl-C reaches the server too, which the supervisor would otherwise start again.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        supervisor.serve(settings, listeners)
    except Invalid as error:
        sys.exit(f"Error: {error}")


def write_blank_gridworld(policies: Path) -> None:
    env = _GRID.make()
    learning = changed(BLANK_TABLE, {"gamma": 0.9})
    blank = TableDescription(
        actions=actions_of(env),
        states=table_states(env, ()),
        learning=learning,
        environment=_GRID.id,
    )
    save_policy(table_policy(blank, {}), policies / "gridworld.json")


def train_and_play(policies: Path, service: Service, say: Callable[[str], None]) -> None:
    """With the commands that a user would type. The service picks each file up by itself."""

    def run(*arguments: str) -> None:
        say(f"\n$ qloop {' '.join(arguments)}")
        with subprocess.Popen([*QLOOP, *arguments]) as command:
            try:
                service.wait_until(lambda: command.poll() is not None)
            finally:
                command.kill()
        if command.returncode:
            raise Invalid(f"qloop {arguments[0]} failed")

    def train_then_play(name: str, env: str, kind: str) -> None:
        if not any((policies / f"{name}.{ending}").exists() for ending in OWN_FORMATS):
            run("train", env, "--out", str(policies / f"{name}.{default_format(kind)}"))
        service.await_policy(name)
        run("play", name, "--learn", "--episodes", "8", "--url", service.url)

    train_then_play("taxi", "Taxi-v4", "table")
    try:
        require_torch("learning a network")
    except Invalid as error:
        say(f"\nCartPole is left out: {error}.")
    else:
        train_then_play("cartpole", "CartPole-v1", "dqn")


@contextmanager
def wandering(url: str) -> Iterator[None]:
    """Plays the gridworld meanwhile, slowly enough to watch its table fill in."""
    done = threading.Event()
    thread = threading.Thread(target=_wander, args=(url, done), daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _wander(url: str, done: threading.Event) -> None:
    game, client, action = Game(_GRID.make(), int), Client("gridworld", url), None
    while not done.wait(1 / _STEPS_PER_SECOND):
        if action is None:
            game.reset()
            action = client.begin(game.state)
        else:
            reward, terminated, truncated = game.step(action)
            action = client.step(reward, game.state, terminated=terminated, truncated=truncated)

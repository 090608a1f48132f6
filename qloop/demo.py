"""The demo: a service, a table and a network trained for it, and a blank table that learns live."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .client import Client
from .models.errors import Invalid
from .models.files import save_policy
from .models.hyperparameters import TableLearning
from .models.policy import TableDescription, table_policy
from .remote import Remote
from .training.environments import Environment, Game
from .training.spaces import actions_of, table_states

QLOOP = [sys.executable, "-m", "qloop"]
TRAINED = {"taxi.json": "Taxi-v4", "cartpole.pt": "CartPole-v1"}
_GRID = Environment("GridWorld-v0")
_START_SECONDS = 60
_STEPS_PER_SECOND = 40


@contextmanager
def serving(folder: Path, port: int) -> Iterator[str]:
    """Gives the service's address, once the blank gridworld is served."""
    env = _GRID.make()
    learning = TableLearning(alpha=0.5, gamma=0.9, epsilon_steps=3000, epsilon_floor=0.2)
    blank = TableDescription(
        actions=actions_of(env),
        states=table_states(env, ()),
        learning=learning,
        environment=_GRID.id,
    )
    save_policy(table_policy(blank, {}), folder / "policies" / "gridworld.json")
    options = [str(folder / "policies"), "--store", str(folder / "store"), "--port", str(port)]
    with subprocess.Popen([*QLOOP, "serve", *options]) as service:
        try:
            url = f"http://127.0.0.1:{port}"
            await_policy(url, "gridworld", lambda: service.poll() is None)
            yield url
        finally:
            service.terminate()


def await_policy(url: str, name: str, alive: Callable[[], bool] = lambda: True) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while alive() and time.monotonic() < deadline:
        with suppress(Invalid):
            Remote(url, name).call("GET")
            return
        time.sleep(0.1)
    raise Invalid(f"the demo's service did not come up with {name}")


def train_and_play(folder: Path, url: str, say: Callable[[str], None]) -> None:
    """With the commands that a user would type. The service picks each file up by itself."""

    def run(*arguments: str) -> None:
        say(f"\n$ qloop {' '.join(arguments)}")
        if subprocess.run([*QLOOP, *arguments]).returncode:
            raise Invalid(f"qloop {arguments[0]} failed")

    for name, env in TRAINED.items():
        file = folder / "policies" / name
        if not file.exists():
            run("train", env, "--out", str(file))
        await_policy(url, file.stem)
        run("play", file.stem, "--learn", "--episodes", "32", "--url", url)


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

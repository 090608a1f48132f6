"""An option that would have no effect is an error."""

import socket
import tomllib
from pathlib import Path

import pytest

from qloop.models.files import load_policy

from ..commands import run
from ..policies import write_table

pytestmark = pytest.mark.usefixtures("own_folder")

TABLE, NETWORK = "train GridWorld-v0 --out p.json", "train CartPole-v1 --out p.pt"
LOG = "train --from log --out p.json"


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (f"{TABLE} --set bins=10", "bins: has no effect, since this environment's states"),
        (f"{TABLE} --config bins.toml", "bins: has no effect"),
        (f"{TABLE} --set replay_updates=8", "replay_updates: has no effect"),
        (f"{TABLE} --set alpha_final=0.9", "alpha_final: has no effect"),
        (f"{TABLE} --set publish=always", "publish: has no effect"),
        (f"{TABLE} --set epsilon=0 --set hold=5", "hold: has no effect"),
        (f"{TABLE} --set epsilon_decay=constant --set epsilon_floor=0", "epsilon_floor: has no"),
        (f"{TABLE} --set epsilon=0.05 --set epsilon_steps=9", "epsilon_steps: has no effect"),
        (f"{TABLE} --set hidden=[8]", "hidden: has no effect here: it is a setting for a new net"),
        (f"{TABLE} --seed 1 --set seed=2", "--set seed: has no effect"),
        (f"{TABLE} --algo sarsa --set algo=q-learning", "--set algo: has no effect"),
        (f"{NETWORK} --set loss=squared --set huber_delta=1", "huber_delta: has no effect"),
        (f"{NETWORK} --set hidden=[] --set layer_norm=true", "layer_norm: has no effect"),
        (f"{NETWORK} --steps 100 --set target=9", "target: has no effect"),
        (f"{LOG} --set epsilon=0.1", "epsilon: has no effect"),
        (f"{LOG} --set paused=true", "paused: has no effect"),
        (f"{LOG} --set episodes=3", "episodes: has no effect"),
        (f"{LOG} --algo planning --set alpha=0.1", "alpha: has no effect"),
        (f"{LOG} --algo sarsa", "the log has none"),
        (
            f"{LOG} --steps 1 --algo q-learning",
            "steps: a table takes whole passes over the log, so at least 2",
        ),
        (f"{LOG} --init old.json --set actions=3", "actions: has no effect, since --init"),
        ("train --from log --out p.pt --set warm_up=5", "warm_up: has no effect"),
        ("convert old.json p.csv --gamma 0.5", "--gamma: has no effect"),
        ("convert old.json p.json --add-actions 0", "--add-actions: has no effect"),
        ("export old p.ndjson --version 99 --url {url}", "--version: has no effect"),
        ("play old --episodes 2 --players 3 --url {url}", "--players: 3 cannot all play"),
    ],
)
def test_an_option_without_effect_is_refused(command, says):
    Path("log").write_text("[0,0,1,1]\n[1,1,1,null,true]")
    Path("bins.toml").write_text("bins = 3")
    write_table(Path("old.json"), {"0": [1.0, 2.0]})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(*command.format(url=f"127.0.0.1:{deaf.getsockname()[1]}").split())
    assert (result.exit_code, says in result.stderr) == (1, True), result.output
    assert not list(Path().glob("p.*"))


def test_overriding_a_printed_config_may_leave_some_of_it_unused():
    Path("c.toml").write_text(run(*TABLE.split(), "--show-config", epsilon_floor=0.3).stdout)
    shown = run(*TABLE.split(), "--config", "c.toml", "--show-config", epsilon_decay="constant")
    assert tomllib.loads(shown.stdout)["epsilon_decay"] == "constant"


def test_a_resumed_run_obeys_its_new_settings_or_refuses_them():
    run(*TABLE.split(), "--steps", 640, "--algo", "q-learning")
    assert "steps: has no effect" in run(*TABLE.split(), "--resume", "--steps", 320).stderr
    assert "gamma: has no effect" in run(*TABLE.split(), "--resume", gamma=0.5).stderr
    run(*TABLE.split(), "--resume", "--steps", 960, epsilon=0.7, alpha=0.3)
    assert Path("p.run/metrics.csv").read_text().splitlines()[-1].split(",")[3] == "0.7"
    assert load_policy(Path("p.json")).description.training["settings"]["alpha_final"] == 0.3

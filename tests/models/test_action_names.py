"""Two sides that both name their actions are matched by name."""

import json
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import qloop
from qloop.models.files import load_policy, save_policy
from qloop.models.files.logs.reader import header_line
from qloop.models.files.packed import pack
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import TableDescription, blank_network_policy, table_policy
from qloop.models.spaces import Actions, VectorStates
from qloop.playing import served_actions
from qloop.remote import Remote
from qloop.training.environments import Environment

from ..commands import run
from ..services import Client, until

pytestmark = pytest.mark.usefixtures("own_folder")

GAME, ENV = ["approach", "retreat", "attack", "heal"], "own_games:Fight-v0"
# Not its own inverse, so that a permutation applied backwards shows.
SORTED = sorted(GAME)


def fighter(names):
    """It likes the illegal action best, and then the right one."""
    rows = {
        str(state): [{best: 1.0, GAME[(state + 1) % 4]: 2.0}.get(name, 0.0) for name in SORTED]
        for state, best in enumerate(GAME)
    }
    return table_policy(TableDescription(actions=Actions.of(names)), rows)


def mean_return(*command):
    result = run(*command, "--env", ENV, "--episodes", 8, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["mean_return"]


def test_a_policy_from_a_log_plays_the_moves_that_it_learned():
    rows = [f"{at},{name},{int(name == best)},1" for at, best in enumerate(GAME) for name in GAME]
    Path("log").write_text("\n".join(["state,action,reward,done", *rows]))
    run("train", "--from", "log", "--out", "t.json")
    assert mean_return("eval", "t.json") == 4


def test_eval_matches_masks_and_any_case_and_refuses_other_names():
    save_policy(fighter([name.title() for name in SORTED]), Path("t.json"))
    assert mean_return("eval", "t.json") == 4
    save_policy(fighter([*SORTED[:3], "flee"]), Path("t.json"))
    assert "name them alike" in run("eval", "t.json", "--env", ENV).stderr


def test_play_matches_a_served_policy(front):
    policy = front.create(actions=SORTED)
    policy.ok("/versions", body=pack(fighter(SORTED)))
    assert mean_return("play", policy.name, "--url", front.url) == 4
    assert served_actions(Remote(front.url, policy.name), Environment(ENV)).written() == SORTED


def test_a_pushed_table_takes_the_served_order(front):
    policy = front.create(actions=GAME)
    assert policy.ok("/versions", body=pack(fighter(SORTED)))["actions"] == GAME
    assert policy.q(1) == [0, 1, 2, 0]
    assert policy.post("/versions", body=pack(fighter([*SORTED[:3], "flee"]))).status == 409


@pytest.mark.parametrize("dueling", [False, True])
def test_a_pushed_network_takes_the_served_order(front, dueling):
    random, design = np.random.default_rng(0), Architecture(dueling=dueling)
    new = blank_network_policy(
        VectorStates((2,)), Actions.of(SORTED), NetworkLearning(), random, design
    )
    values = dict(zip(SORTED, new.values.forward(np.array([[1, 2]]))[0], strict=True))
    policy = front.create("dqn", GAME, state_size=2)
    policy.ok("/versions", body=pack(new))
    assert policy.q([1, 2]) == pytest.approx([values[name] for name in GAME], abs=1e-5)


def test_create_in_another_order_is_told_the_order_to_use(front):
    reply = front.create(actions=GAME).request("PUT", "", {"kind": "table", "actions": SORTED})
    assert reply.status == 409 and f"list them as {GAME}" in reply.json()["detail"]


def test_a_players_create_is_told_the_order_too(serve):
    service = serve(env={"QLOOP_ADMIN_KEY": (key := "k" * 16)})
    admin = Client(service.url, {"Authorization": f"Bearer {key}"})
    name = admin.create(actions=GAME).name
    token = admin.request("POST", "/v1/tokens", {"player": "ann"}).json()["token"]
    with qloop.Client(name, service.url, key=token) as client:
        client.create(GAME)
        with pytest.raises(qloop.Refused, match="list them as"):
            client.create(SORTED)


def test_a_changed_file_takes_the_served_order(serve, tmp_path):
    (file := tmp_path / "t.csv").write_text("state,left,right\n0,0.5,0.25")
    policy = serve(file).policy("t")
    file.write_text("state,right,left\n0,0.75,0.1")
    assert until(lambda: policy.q(0) == [0.1, 0.75])


def test_init_takes_an_exported_logs_numbers_and_masks_by_name():
    def train(names):
        header = header_line(replace(old.description, actions=Actions.of(names)))
        step = {"state": 8, "action": 1, "reward": 0, "next_state": 9, "next_mask": [0, 1, 0, 0]}
        lines = [header, step, [9, 1, 5, None, True], [9, 2, 50, None, True]]
        Path("log").write_text("\n".join(map(json.dumps, lines)))
        return run("train", "--from", "log", "--init", "old.json", "--out", "t.json")

    save_policy(old := fighter(SORTED), Path("old.json"))
    train(GAME)
    retreat = load_policy(Path("t.json")).values.rows["8"][SORTED.index("retreat")]
    assert retreat == pytest.approx(0.99 * 5, abs=0.05)
    assert "the log's are" in train([*GAME[:3], "flee"]).stderr

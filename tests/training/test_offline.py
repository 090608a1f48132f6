"""`qloop train --from`."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from qloop.models.files import load_policy, save_policy
from qloop.models.files.logs.reader import header_line
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.policy import Policy

from ..commands import run
from ..crowd import Crowd
from ..policies import network, write_table

pytestmark = pytest.mark.usefixtures("own_folder")

# Going right twice costs 2. Nobody ever tried left in state 1.
CLEAN = "state,action,reward,next_state,done\n0,right,-1,1,false\n"
CLEAN += "1,right,-1.0,2,true\n0,left,-5.5,0,false\n"


def learned(text, out="t.json", *options):
    Path("log").write_bytes(text.encode())
    result = run("train", "--from", "log", "--out", out, *options)
    assert result.exit_code == 0, result.output
    return load_policy(Path(out))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy game\r\n\r\n;S;A;R;Next State;Done\r\n"
        "0;0;right;-1;1;0\r\n;;;;;\r\n1;1;right;-1,0;;TRUE\r\n2;0;left;-5,5;0;0",
        '[0,"right",-1,1]\n\n[1,"right",-1,2,true]\r\n[0,"left",-5.5,0]',
        '[[0,"right",-1,1],\n[1,"right",-1,2,true],\n[0,"left",-5.5,0]]',
        '{"obs":0,"action":"right","rew":-1,"next_obs":1,"fps":60}\n{"obs":1,"action":"right","rew":-1,"terminal":1}\n'
        '{"obs":0,"action":"left","rew":-5.5,"next_obs":0}',
    ],
    ids=["csv", "spreadsheet", "short", "list", "spellings"],
)
def test_a_table_learns_the_logs_values_and_never_prefers_the_untried(text):
    policy = learned(text)
    (left, right), (untried, last) = policy.values.q_values(["0", "1"])
    assert policy.description.actions.names == ("left", "right")
    assert (left, right, last) == pytest.approx((-5.5 - 0.99 * 1.99, -1.99, -1), abs=1e-3)
    assert untried < last


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "header row"),
        ("0,1,1,2\n", "header row"),
        (CLEAN + "1,left,lots,2,true\n", "line 5: reward: expected a number"),
        (CLEAN + "1,Left,1,2,true\n", "look like one action"),
        (CLEAN + "1,left,1\n", "line 5: expected 5 cells"),
        (CLEAN.replace("done", "termianted"), "did you mean 'terminated'"),
        ('[0,0,1,1]\n{"state":0,"action":0,"reward":1}', "line 2: next_state"),
        ("[0,0,1,1]\n[0,0,1", "line 2: not valid JSON"),
    ],
)
def test_a_bad_log_is_refused_with_its_line(text, says):
    Path("log").write_text(text)
    result = run("train", "--from", "log", "--out", "t.json")
    assert (result.exit_code, says in result.stderr, Path("t.json").exists()) == (1, True, False), (
        result.output
    )


def test_init_keeps_what_the_log_does_not_touch():
    write_table(Path("old.json"), {"7": [1.0, 2.0], "0": [0.0, 3.0]})
    policy = learned("[0,0,5,null,true]", "t.json", "--init", "old.json")
    np.testing.assert_allclose(policy.values.q_values(["7", "0"]), [[1, 2], [5, 3]])


@pytest.mark.parametrize("columns", ["state_0,state_1", "state"])
def test_a_network_learns_from_csv_and_holds_untried_actions_down(columns):
    random, rows = Random(0), [f"{columns},action,reward,terminated"]
    for _ in range(300):
        x, y, action = random.random(), random.random(), random.randrange(2)
        state = f"{x},{y}" if "," in columns else f"[{x} {y}]"
        rows.append(f"{state},{action},{-10 + 5 * (action == (x > 0.5))},1")
    policy = learned("\n".join(rows), "n.pt", "--steps", 1500, "--set", "actions=3")
    assert policy.values.forward(np.array([[0.1, 0.5], [0.9, 0.5]])).argmax(1).tolist() == [0, 1]


def test_an_exported_log_carries_its_policy_back_to_the_trainer(front):
    policy = front.create(actions=["up", "down", "left", "right"], learning={"gamma": 0.9})
    Crowd(policy, "GridWorld-v0", 1, at_random=True).play(3000)
    table = learned(
        policy.request("GET", "/transitions").data.decode(), "t.json", "--steps", 100_000
    )
    assert (table.description.learning.gamma, table.description.actions.names[0]) == (0.9, "up")
    assert (
        json.loads(run("eval", "t.json", "--env", "GridWorld-v0", "--json").stdout)["mean_return"]
        == 1
    )


def test_a_sender_can_be_left_out():
    lines = [
        {"state": 0, "action": 0, "reward": reward, "done": True, "sender": who}
        for who, reward in (("ann", 1), ("eve", -9))
    ]
    text = "\n".join(map(json.dumps, lines))
    assert learned(text, "t.json", "--without", "eve").values.rows == {"0": [pytest.approx(1)]}
    assert (
        "did you mean 'eve'"
        in run("train", "--from", "log", "--out", "t.json", "--without", "eva").stderr
    )


@pytest.mark.parametrize(("better", "chosen"), [(1.0, 1), (-9.0, 0)])
def test_init_yields_to_a_log_that_disagrees_but_not_to_its_noise(better, chosen):
    random, states = Random(0), [str(state) for state in range(200)]
    write_table(Path("old.json"), {state: [0.0, 1.0] for state in states})
    lines = [
        f"[{state},{action},{random.gauss(better * action, 3)},null,true]"
        for state in states
        for action in (0, 1) * 4
    ]
    policy = learned("\n".join(lines), "t.json", "--init", "old.json", "--steps", 200_000)
    assert np.mean(np.argmax(policy.values.q_values(states), axis=1) == chosen) > 0.97


def test_init_does_not_turn_to_an_untried_action_when_the_tried_one_falls():
    write_table(Path("old.json"), {"0": [9.0, 10.0]})
    policy = learned("[0,1,5,null,true]", "t.json", "--init", "old.json")
    np.testing.assert_allclose(policy.values.q_values(["0"]), [[4, 5]])


def test_init_yields_to_one_clear_change_among_many_noisy_states():
    random = Random(0)
    write_table(Path("old.json"), {str(state): [0.0, 1.0] for state in range(501)})
    lines = [f"[{state},1,{random.gauss(1, 3)},null,true]" for state in list(range(1, 501)) * 4]
    lines += ["[0,1,-4,null,true]", "[0,0,0,null,true]"] * 20
    policy = learned("\n".join(lines), "t.json", "--init", "old.json", "--steps", 200_000)
    assert policy.values.q_values(["0"])[0] == pytest.approx([0, -4], abs=0.3)


def test_a_network_prefers_a_small_gain_to_what_the_log_mostly_did():
    lines = ["[[1],0,0.1,null,true]"] * 450 + ["[[1],1,0.3,null,true]"] * 50
    policy = learned("\n".join(lines), "n.pt", "--steps", 1000)
    np.testing.assert_allclose(policy.values.forward(np.ones((1, 1))), [[0.1, 0.3]], atol=0.05)


@pytest.mark.parametrize("out", ["t.json", "n.pt"])
def test_the_settings_for_a_log_can_be_shown_and_read_back(out):
    Path("log").write_text(CLEAN)
    shown = run("train", "--from", "log", "--out", out, "--show-config", steps=7, gamma=0.5)
    assert not Path(out).exists()
    Path("shown.toml").write_text(shown.stdout)
    about = learned(CLEAN, out, "--config", "shown.toml").description
    assert (about.learning.gamma, about.training["settings"]["steps"]) == (0.5, 7)


def test_flags_in_a_csv_are_read_as_gymnasium_means_them():
    header = "state_0,state_1,action,reward,next_state_0,next_state_1,terminated,truncated,done\n"
    rows = "1,False,0,0,2,True,False,True,True\n2,True,0,1,,,True,False,True\n"
    values = learned(header + rows).values.rows
    assert values == {"[1,0]": [pytest.approx(0.99)], "[2,1]": [pytest.approx(1)]}


def exported(description, lines):
    steps = [json.dumps(line) for line in lines]
    return "\n".join([json.dumps(header_line(description)), *steps])


def test_a_new_network_measures_its_inputs_and_one_to_start_from_keeps_its_scale():
    def mean_after(offset, description, out, *options):
        lines = [[[offset + at % 10], 0, 1, None, True] for at in range(1000)]
        policy = learned(exported(description, lines), out, "--steps", 1, *options)
        return policy, policy.values.arrays["0.mean"][0]

    first, mean = mean_after(100, network(1, scaling_steps=0).description, "a.pt")
    assert mean == 104.5
    grown_live = replace(first.description, training=None, learning=NetworkLearning())
    save_policy(Policy(grown_live, first.values), Path("live.pt"))
    assert mean_after(103, grown_live, "b.pt", "--init", "live.pt")[1] == 104.5

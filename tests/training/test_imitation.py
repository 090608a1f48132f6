"""`qloop train --from --imitate`, and learning from good and lucky players with no settings."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

from qloop.models.files import load_policy
from qloop.models.files.logs.reader import read_log
from qloop.training.logged import description_for, transitions_in
from qloop.training.offline import learn_from

from ..commands import run
from ..policies import write_table
from .test_offline import learned

pytestmark = pytest.mark.usefixtures("own_folder")

MOVES = [(0, 1), (0, 1), (0, 0), (1, 0), (2, 2)]


def best(policy, states):
    return np.argmax(policy.values.q_values(states), axis=1).tolist()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("state,action\n" + "\n".join(f"{s},{a}" for s, a in MOVES), ()),
        ("t,state,action\n" + "\n".join(f"{t},{s},{a}" for t, (s, a) in enumerate(MOVES)), ()),
        ("state,action,reward\n" + "\n".join(f"{s},{a}," for s, a in MOVES), ()),
        ("\n".join(json.dumps(move) for move in MOVES), ()),
        (json.dumps({"obs": [0, 0, 0, 1, 2], "actions": [1, 1, 0, 0, 2]}), ()),
        ("s,a,r,done\n" + "\n".join(f"{s},{a},{-a},1" for s, a in MOVES), ("--imitate",)),
        ("s,a,hp\n" + "\n".join(f"{s},{a},7" for s, a in MOVES), ("--imitate",)),
    ],
    ids=["csv", "clock", "empty", "pairs", "batch", "rewards", "spare"],
)
def test_a_table_plays_what_was_played_most(text, options):
    policy = learned(text, "t.json", *options)
    assert best(policy, ["0", "1", "2"]) == [1, 0, 2]
    seldom, _, never = policy.rows["0"]
    assert seldom > never


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("s,a,points\n0,0,1\n1,1,0\n2,0,0", (), "reward=NAME, out of points, or train with --imi"),
        ("s1,a,s2\n0,0,1\n1,1,2", (), "--column next_state=s2"),
        ("s,a\n0,0", ("--steps", 5), "steps: has no effect, since it imitates"),
    ],
)
def test_what_may_not_be_meant_is_refused(text, options, says):
    Path("log").write_text(text)
    assert says in run("train", "--from", "log", "--out", "t.json", *options).stderr


def test_a_table_to_start_from_changes_only_its_choice():
    write_table(Path("old.json"), {"0": [9.0, 3.0], "7": [1.0, 2.0]})
    policy = learned("[0,1]", "t.json", "--init", "old.json")
    assert best(policy, ["0", "7"]) == [1, 1]
    np.testing.assert_allclose(policy.values.q_values(["0", "7"]), [[9, 9], [1, 2]], atol=1e-3)


def test_a_network_copies_a_rule_in_spite_of_slips():
    random, rows = Random(0), ["state_0,state_1,action"]
    for _ in range(1000):
        x, y = 500 + random.random(), random.random()
        rows.append(f"{x},{y},{int((x > 500.5) != (random.random() < 0.1))}")
    policy = learned("\n".join(rows), "n.safetensors", "--steps", 150)
    assert policy.values.forward(np.array([[500.2, 0.5], [500.8, 0.5]])).argmax(1).tolist() == [
        0,
        1,
    ]
    assert policy.description.learning.reward_range is None


def test_a_served_imitation_keeps_to_recorded_moves_and_learns_which_pays(serve):
    learned("[0,0]\n[0,0]\n[0,1]", "t.json", "--set", "actions=3")
    policy, played = serve(Path("t.json").resolve()).policy("t"), []
    for _ in range(8):
        played.append(action := policy.ok("/step", {"state": 0})["action"])
        step = {"state": 0, "action": action, "reward": -5 + 4 * action, "terminated": True}
        policy.ok("/transitions", [step])
        policy.settle()
    assert (played[0], played[-1], set(played)) == (0, 1, {0, 1})
    assert policy.q(0)[1] == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize(("tries", "chosen"), [(1, 0), (100, 1)])
def test_a_table_tells_a_lucky_action_from_a_better_one(tries, chosen):
    lines = [f"[0,0,{at % 2},null,true]" for at in range(100)] + ["[0,1,1,null,true]"] * tries
    assert best(learned("\n".join(lines)), ["0"]) == [chosen]


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_a_network_beats_its_players_at_any_scale_of_rewards(scale):
    random, lines = Random(0), []
    for _ in range(600):
        x, action = random.random(), int(random.random() < 0.25)
        lines.append(json.dumps([[x], action, scale * (action == (x > 0.5)), None, True]))
    policy = learned("\n".join(lines), "n.safetensors", "--steps", 600, "--set", "actions=3")
    values = policy.values.forward(np.array([[0.1], [0.9]]))
    assert values.argmax(1).tolist() == [0, 1]
    np.testing.assert_allclose(values.max(1), scale, rtol=0.25)


def test_a_run_that_is_stopped_early_still_prefers_what_was_played():
    Path("log").write_text("\n".join(f"[[{at}],1,-1,null,true]" for at in range(100)))
    description = description_for(log := read_log(Path("log")), "dqn", 4)
    steps, shares = transitions_in(log, description, None), []
    policy = learn_from(steps, description, None, {}, lambda s: shares.append(s) or s < 0.01)
    assert max(shares) < 0.02
    assert set(best(policy, [step.state for step in steps])) == {1}


def test_hand_set_conservatism_is_plain_conservative_q_learning():
    options = ("--steps", 8, "--set", "conservatism=2")
    learned("[[1],0,1,null,true]", "n.safetensors", *options)
    settings = load_policy(Path("n.safetensors")).description.training["settings"]
    assert settings["behaviour_weight"] == 0

"""`qloop eval --from`."""

import json
from pathlib import Path
from random import Random

import numpy as np
import pytest

from qloop.models.files import save_policy
from qloop.models.networks.layers import Linear
from qloop.models.networks.network import Network
from qloop.models.policy import NetworkDescription, Policy
from qloop.models.spaces import Actions, VectorStates
from qloop.training.neighbours import nearest

from ..commands import run
from ..policies import write_table

pytestmark = pytest.mark.usefixtures("own_folder")


def write_log(steps):
    Path("log").write_text("\n".join(map(json.dumps, steps)))


def estimated(file="t.json"):
    result = run("eval", file, "--from", "log", "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def coins(games, actions=(0, 1)):
    """Three tosses a game. Action 0 wins 1 a fifth of the time, and action 1 four fifths."""
    random = Random(0)
    for _ in range(games):
        for toss in range(3):
            action = random.choice(actions)
            yield [toss, action, int(random.random() < 0.2 + 0.6 * action), toss + 1, toss == 2]


def always(action):
    write_table(Path("t.json"), {str(state): [1.0 - action, action] for state in range(3)})


@pytest.mark.parametrize(("action", "true", "says"), [(0, 0.6, "worse"), (1, 2.4, "better")])
def test_a_tables_interval_holds_its_true_return(action, true, says):
    write_log(coins(400))
    always(action)
    result = estimated()
    low, high = result["interval"]
    assert true - 0.3 < low < true < high < true + 0.3
    assert result["logged"]["mean_return"] == pytest.approx(1.5, abs=0.1)
    assert f"{says} than the logged play" in run("eval", "t.json", "--from", "log").stdout


def test_a_policy_that_the_log_never_plays_like_gets_no_estimate():
    write_log(coins(50, actions=(0,)))
    always(1)
    result = estimated()
    assert (result["covered"], result["coverage"], result["estimated_return"]) == (False, 0, None)
    assert "does not cover this policy" in run("eval", "t.json", "--from", "log").stdout


def test_one_lucky_try_leaves_the_interval_wide():
    write_log(
        [*coins(50, actions=(0,)), [0, 1, 1, 1, False], [1, 1, 1, 2, False], [2, 1, 1, 3, True]]
    )
    always(1)
    result = estimated()
    assert result["estimated_return"] == 3
    assert result["interval"][0] < 1


def test_masks_and_interleaved_games_are_followed():
    first = {"state": 0, "action": 0, "reward": 1, "next_state": 1, "next_mask": [False, True]}
    last = {"state": 1, "action": 1, "reward": 2, "terminated": True}
    write_log(step | {"episode": game} for step in (first, last) for game in range(10))
    always(0)
    assert estimated()["interval"] == [3, 3]


def test_an_endless_game_is_counted_to_the_logs_time_limit():
    step = {"state": 0, "action": 0, "reward": 1, "next_state": 0}
    write_log(step | {"truncated": at % 7 == 6} for at in range(70))
    always(0)
    assert estimated()["estimated_return"] == 7
    assert "up to those 7 steps" in run("eval", "t.json", "--from", "log").stdout


@pytest.mark.parametrize(
    ("steps", "options", "says"),
    [
        ([[0, 1]], (), "it has no rewards"),
        (sorted(coins(30), reverse=True), (), "rows must be in order"),
        (list(coins(3)), (), "at least 10 whole games"),
        ([[0, 5, 1, 0, True]], (), "line 1: action"),
        ([], ("--episodes", 5), "Nothing is played"),
    ],
)
def test_a_log_that_cannot_tell_says_why(steps, options, says):
    write_log(steps)
    always(0)
    assert says in run("eval", "t.json", "--from", "log", *options).output


@pytest.mark.parametrize(("side", "true"), [(1, 5), (-1, 0)])
def test_a_network_is_estimated_from_states_that_never_repeat(side, true):
    """Five guesses of whether x is positive, all right or all wrong. The log guesses by chance."""
    random, steps = Random(0), []
    x = random.uniform(-1, 1)
    for at in range(1500):
        action, later = random.randrange(2), random.uniform(-1, 1)
        steps.append([[x], action, int(action == (x > 0)), [later], at % 5 == 4])
        x = later
    write_log(steps)
    arrays = {"0.weight": np.float32([[-side], [side]]), "0.bias": np.zeros(2, np.float32)}
    values = Network([Linear(1, 2)], arrays, states := VectorStates((1,)))
    about = NetworkDescription(actions=Actions.of(2), states=states, layers=values.layers)
    save_policy(Policy(about, values), Path("n.safetensors"))
    assert estimated("n.safetensors")["estimated_return"] == pytest.approx(true, abs=0.1)


def test_neighbours_are_found_among_more_states_than_fit_in_one_group():
    points = np.random.default_rng(0).random((5200, 2), np.float32)
    found, distances = nearest(points, 5000, 2)
    exact = np.linalg.norm(points[5000:, None] - points[:5000], axis=2)
    assert found[:5000, 0].tolist() == list(range(5000))
    assert np.mean(found[5000:, 0] == exact.argmin(axis=1)) > 0.98
    np.testing.assert_allclose(np.median(distances[5000:, 0]), np.median(exact.min(axis=1)), 0.05)

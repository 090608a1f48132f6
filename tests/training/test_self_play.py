"""`qloop train` and `qloop eval` on games for several players."""

import csv
import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from qloop.models.files import load_policy
from qloop.training.plan import plan_for
from qloop.training.records import RunFolder
from qloop.training.self_play.loop import SelfPlayTraining
from qloop.training.self_play.results import Results

from ..commands import run
from ..services import ROOT

TIC_TAC_TOE = "classic/tictactoe_v3"
SMALL_DQN = {"hidden": [32], "warm_up": 256, "batch_size": 64, "epsilon_steps": 2000}
SMALL_DQN |= {"updates_per_transition": 0.06, "learning_rate": 0.005, "evaluate_every": 3000}


@pytest.fixture(autouse=True)
def duels(own_folder):
    shutil.copy(ROOT / "tests/own_duels.py", ".")


def train(out, *options, env="own_duels", steps=6000, **settings):
    settings = (SMALL_DQN if out.endswith("safetensors") else {"evaluate_every": 3000}) | settings
    result = run("train", env, "--out", out, "--steps", steps, *options, **settings)
    assert result.exit_code == 0, result.output
    return load_policy(Path(out))


def q(policy, state):
    return policy.values.q_values([policy.description.states.read(state)])[0]


def results(file, *options):
    result = run("eval", file, "--env", "own_duels", "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("out", "settings"),
    [
        ("t.json", {}),
        ("t.json", {"algo": "planning"}),
        ("t.json", {"algo": "sarsa"}),
        ("n.safetensors", {}),
        ("n.safetensors", {"negamax": "false"}),
    ],
)
def test_one_policy_learns_the_winning_moves_of_both_sides(out, settings):
    policy = train(out, **settings)
    for left in (2, 4, 5, 7):
        values = q(policy, left)
        assert values.index(max(values)) + 1 == left % 3


def test_negamax_gives_the_values_that_a_side_s_own_steps_would_teach_when_served():
    policy = train("n.safetensors", gamma=0.64, steps=9000)
    assert policy.description.training["settings"]["negamax"]
    assert policy.description.learning.gamma == 0.64
    # Wins at this turn, at its next, and at the one after.
    assert [max(q(policy, left)) for left in (2, 4, 7)] == pytest.approx([1, 0.64, 0.41], abs=0.06)


@pytest.mark.parametrize(
    ("game", "options", "negamax"),
    [
        ("classic/connect_four_v3", {}, True),
        ("classic/rps_v2", {}, False),
        ("own_duels:env", {"again": True}, False),
        ("own_duels:env", {"sides": 3}, False),
        ("own_duels:env", {"name": "Secret"}, False),
        ("own_duels:env", {"name": "Draw"}, False),
    ],
)
def test_negamax_is_for_two_sides_that_take_turns_and_hide_nothing(game, options, negamax):
    assert plan_for(game, "dqn", {"env": options}).self_play.negamax is negamax


@pytest.mark.parametrize("out", ["t.json", "n.safetensors"])
def test_a_game_whose_sides_move_at_once_is_learned(out):
    policy = train(out, env_name="Draw")
    assert [q(policy, seen).index(max(q(policy, seen))) for seen in range(3)] == [0, 1, 2]
    assert results(out, "--opening", 0)["losses"] == 0


def test_a_game_with_no_end_is_cut_short():
    train("t.json", env_name="Draw", env_rounds=-1, steps=2100, players=1, evaluation_seconds=1)
    assert load_policy(Path("t.json")).description.training["episodes"] == 1


def test_pettingzoo_s_tic_tac_toe_is_learned_from_its_own_observations():
    train("t.json", env=TIC_TAC_TOE, steps=25_000, evaluate_every=10**6)
    played = json.loads(run("eval", "t.json", "--against", "random", "--json").stdout)
    assert (played["opening"], played["interval"][0] > 0.7) == (1, True)


def test_a_match_is_played_from_both_sides_and_from_varied_openings():
    train("good.json", env_pile=10)
    train("poor.json", env_pile=10, steps=1, players=1)
    # Whoever starts can force a win, so equals win one game of each pair.
    mirror = results("good.json", "--against", "good.json", "--opening", 0)
    assert (mirror["wins"], mirror["draws"], mirror["losses"]) == (50, 0, 50)
    assert mirror["interval"] == pytest.approx([0.404, 0.596], abs=0.001)
    assert results("good.json", "--against", "poor.json", "--opening", 0)["wins"] == 100
    ahead, behind = (
        results(one, "--against", other, "--opening", 6)
        for one, other in (("good.json", "poor.json"), ("poor.json", "good.json"))
    )
    assert 50 < ahead["wins"] == behind["losses"] < 100


def test_a_game_that_ends_before_its_side_moves_still_counts():
    train("t.json", env_pile=2, steps=1000)
    played = results("t.json", "--against", "t.json", "--opening", 0)
    assert (played["wins"], played["losses"]) == (50, 50)


def test_the_interval_is_wilson_s_and_a_draw_is_half_a_win():
    assert Results(10, 0, 0).interval == pytest.approx((0.722, 1), abs=0.001)
    assert Results(6, 4, 0).interval == pytest.approx((0.490, 0.943), abs=0.001)
    assert not Results(6, 4, 0).is_ahead


def test_progress_is_recorded_and_drawn_but_sets_the_service_no_bar():
    assert train("t.json", evaluate_every=2048).description.evaluation is None
    with Path("t.run/metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["score_against_random"]]
    first, second = (row["score_against_earlier"] for row in rows)
    assert (first, float(second)) == ("", pytest.approx(0.5, abs=0.02))
    assert float(rows[-1]["score_against_random"]) > 0.7
    assert run("plot", "t.json", "--out", "t.svg").exit_code == 0
    assert "Against random play" in Path("t.svg").read_text()


def test_a_stopped_run_keeps_a_policy_and_goes_on():
    train("n.safetensors", steps=512)
    folder, rows = RunFolder(Path("n.safetensors")), []
    settings = tomllib.loads(folder.settings.read_text()) | {"steps": 10**6}
    training = SelfPlayTraining(plan_for("own_duels:env", "dqn", settings), folder.load_paused())
    training.run(rows.append, stop=lambda: training.steps > 4000)
    folder.save_paused(training.paused())
    assert training.outcome().against_random.games
    resumed = train("n.safetensors", "--resume")
    assert resumed.description.training["steps"] // 64 == 6000 // 64 + 1
    assert q(resumed, 2)[1] == pytest.approx(1, abs=0.1)


def test_a_run_that_only_does_harm_gives_back_what_it_started_from():
    good = train("good.json", env_pile=20, steps=12_000)
    after = train("t.json", "--init", "good.json", gamma=0, alpha=1)
    assert after.description.environment_options == {"pile": 20}
    assert after.rows == good.rows


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("train own_duels --out t.json --set env.name=Lopsided", "a and b have different spaces"),
        ("train own_duels --out t.json --set target=1", "give --steps"),
        ("train own_duels --out t.json --set negamax=true", "has no effect"),
        ("train own_duels --out t.json --set opening=7 --steps 64", "shorten it"),
        ("train own_duels --out n.pt --set env.again=true --set negamax=true", "take turns"),
        ("train own_games --out t.json", "own_games has no env()"),
        ("train classic/tictactoe_v1 --out t.json", "Available version: v3"),
        ("train GridWorld-v0 --out t.json --set opening=2", "a setting for self-play"),
    ],
)
def test_what_cannot_be_played_is_refused_with_its_cause(command, complaint):
    result = run(*command.split())
    assert (result.exit_code, complaint in result.output) == (1, True), result.output


def test_a_match_needs_a_game_and_an_opponent_that_can_play_it():
    train("t.json", steps=64)
    train("grid.json", env="GridWorld-v0", steps=64)
    assert "has one player" in run("eval", "grid.json", "--against", "random").output
    assert "add --env own_duels:env" in run("eval", "t.json").output
    assert (
        "4 actions" in run("eval", "t.json", "--env", "own_duels", "--against", "grid.json").output
    )


def test_without_pettingzoo_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    assert "qloop[pettingzoo]" in run("train", TIC_TAC_TOE, "--out", "t.json").output

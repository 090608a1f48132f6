"""`qloop train`, `eval` and `plot`."""

import csv
import json
import signal
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from benchmarks.tables import shortfall
from qloop.models.files import load_policy
from qloop.training.environments import Environment, Game
from qloop.training.evaluation import Selection
from qloop.training.spaces import actions_of

from ..commands import run
from ..services import QLOOP, Process, qloop, until

MATCH = "own_games:Match-v0"
QUICK_DQN = {"warm_up": 256, "epsilon_steps": 500, "gamma": 0.5, "evaluate_every": 512}


pytestmark = pytest.mark.usefixtures("own_folder")


def train(env, out, *options, **settings):
    result = run("train", env, "--out", out, *options, **settings)
    assert result.exit_code == 0, result.output
    return load_policy(Path(out))


def metrics(name):
    with Path(f"{name}.run/metrics.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("env", "steps"), [("GridWorld-v0", 50_000), ("CliffWalking-v1", 30_000)])
@pytest.mark.slow
def test_a_table_comes_within_two_percent_of_value_iteration(env, steps):
    assert shortfall(train(env, "t.json", "--steps", steps)) < 0.02


@pytest.mark.slow
def test_sarsa_keeps_away_from_the_cliff_that_q_learning_walks_along():
    settings = {"steps": 100_000, "epsilon": 0.1, "alpha": 0.1, "evaluate_every": 50_000}
    bold = train("CliffWalking-v1", "q.json", **settings)
    careful = train("CliffWalking-v1", "s.json", "--algo", "sarsa", **settings)
    assert bold.description.evaluation.mean_return == -13
    assert careful.description.evaluation.mean_return in (-15, -17)


def test_replay_gets_more_from_the_same_steps():
    plain = train("GridWorld-v0", "plain.json", steps=1500, alpha=0.05)
    replayed = train("GridWorld-v0", "replayed.json", steps=1500, alpha=0.05, replay=1500)
    assert max(replayed.values.rows["23"]) > max(plain.values.rows["23"]) + 0.1


def test_a_table_starts_from_its_initial_value():
    policy = train("GridWorld-v0", "t.json", steps=16, initial_value=3)
    assert policy.values.q_values(["24"]) == [[3, 3, 3, 3]]


@pytest.mark.parametrize("form", ["number", "multi", "tuple", "dict", "real"])
@pytest.mark.parametrize("out", ["t.json", "n.pt"])
def test_every_form_of_state_is_learned(form, out):
    settings = QUICK_DQN if out == "n.pt" else {"gamma": 0.5}
    assert (
        train(MATCH, out, env_form=form, steps=6000, **settings).description.evaluation.mean_return
        == 10
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"double": "false", "dueling": "false", "layer_norm": "false", "n_step": 1},
        {"target_every": 20, "target_rate": 1, "loss": "squared", "epsilon_decay": "exponential"},
        {"env_prize": 1000, "reward_clip": 1, "epsilon_decay": "constant", "epsilon": 0.3},
    ],
)
def test_every_variant_of_dqn_learns(settings):
    goal = 10 * settings.get("env_prize", 1)
    settings = QUICK_DQN | settings
    if settings.get("epsilon_decay") == "constant":
        del settings["epsilon_steps"]
    policy = train(MATCH, "n.pt", env_form="real", steps=6000, target=goal, **settings)
    assert policy.description.evaluation.mean_return == goal
    assert abs(policy.values.forward(np.ones((1, 1)))).max() < 5


def test_masks_are_obeyed_and_a_table_never_prefers_what_was_illegal():
    settings = {"env_form": "number", "env_masked": "true", "steps": 3000}
    table = train(MATCH, "t.json", **settings)
    assert np.argmax(table.values.q_values(["5", "6"]), axis=1).tolist() == [0, 1]
    assert train(MATCH, "n.pt", **settings, **QUICK_DQN).description.evaluation.mean_return == -10


def test_structured_and_binned_states_are_served_in_their_own_form(serve):
    train(MATCH, "keys.pt", env_form="dict", steps=6000, **QUICK_DQN)
    train(MATCH, "bins.json", env_form="real", steps=6000, gamma=0.5)
    service = serve("keys.pt", "bins.json")
    states = [{"side": side, "keys": [1, 0]} for side in (0, 1)]
    assert service.policy("keys").ok("/act", {"states": states})["actions"] == [0, 1]
    refused = service.policy("keys").post("/act", {"state": {"side": 2, "keys": [1, 0]}})
    assert refused.json()["field"] == "state.side"
    bins = service.policy("bins")
    assert bins.ok("/act", {"states": [[0.05], [1.05]]})["actions"] == [0, 1]
    before = bins.q([0.051])
    bins.ok("/transitions", [[0.05], 0, -1, None, True])
    assert bins.q([0.051])[0] < before[0]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_convolutional_policy_is_learned_served_and_updated(serve):
    policy = train(MATCH, "eyes.pt", env_form="picture", frames=2, steps=20_000, **QUICK_DQN)
    assert policy.description.evaluation.mean_return >= 9.5
    service = serve("eyes.pt")
    frames = np.zeros((2, 8, 8, 3), int)
    frames[0, 2, 1, 1] = frames[1, 3, 6, 1] = 255
    eyes, state = service.policy("eyes"), frames.tolist()
    before = eyes.q(state)
    assert before[1] > before[0]
    plain = torch.jit.load("eyes.pt")(torch.tensor([state]))[0].tolist()
    assert before == pytest.approx(plain, abs=1e-5)
    until(lambda: eyes.ok("/transitions", [])["applied"])
    eyes.post("/transitions", [state, 1, -1, None, True])
    assert until(lambda: eyes.q(state)[1] < before[1])
    played = run("play", "eyes", "--env", MATCH, "--url", service.url, "--learn", "--json")
    assert json.loads(played.stdout)["mean_return"] >= 9
    assert "add --env own_games:Match-v0" in run("eval", "eyes.pt").output


@pytest.mark.parametrize(("env", "suffix"), [("FrozenLake-v1", "json"), ("CartPole-v1", "pt")])
def test_the_same_seed_gives_the_same_policy(env, suffix):
    def values(seed):
        policy = train(env, f"p.{suffix}", "--seed", seed, "--steps", 4000)
        return str(
            getattr(policy.values, "rows", None) or policy.values.forward(np.eye(4)).tolist()
        )

    assert values(1) == values(1) != values(2)


def test_ctrl_c_keeps_the_best_so_far_and_resume_goes_on(tmp_path):
    command = ["train", "Acrobot-v1", "--out", "a.pt"]
    first = Process([*QLOOP, *command, "--set", "hidden=[32]"], tmp_path)
    until(lambda: Path("a.run/metrics.csv").exists() and len(metrics("a")) > 4)
    first.signal_all(signal.SIGINT)
    assert first.process.wait(60) == 0
    assert "--resume goes on" in first.log
    steps = load_policy(Path("a.pt")).description.training["steps"]
    assert "cannot be changed" in run(*command, "--resume", hidden=[8]).output
    resumed = train("Acrobot-v1", "a.pt", "--resume", "--steps", steps + 1024, evaluation_seconds=1)
    assert resumed.description.training["settings"]["hidden"] == [32]
    rows = metrics("a")
    assert [int(row["steps"]) for row in rows] == sorted({int(row["steps"]) for row in rows})
    assert int(rows[-1]["steps"]) == steps + 1024
    assert float(rows[-1]["loss"]) > 0


def test_resuming_remembers_the_rewards_and_the_environment():
    first = train("GridWorld-v0", "g.json", "--steps", 2000)
    again = train("GridWorld-v0", "g.json", "--resume")
    assert again.description.learning.reward_range == first.description.learning.reward_range
    assert (
        "was on GridWorld-v0" in run("train", "FrozenLake-v1", "--out", "g.json", "--resume").output
    )


def test_a_run_that_fails_at_once_leaves_the_last_one_resumable():
    train(MATCH, "m.json", "--steps", 600, env_form="number")
    failed = run("train", MATCH, "--out", "m.json", env_form="number", env_prize="nan")
    assert "not a finite number" in failed.output
    assert train(MATCH, "m.json", "--resume", "--steps", 900).description.training["steps"] >= 900


def test_converting_keeps_the_file_that_it_replaces_and_what_it_is_told():
    train("GridWorld-v0", "g.json", "--steps", 2000)
    Path("old.json").write_bytes(trained := Path("g.json").read_bytes())
    run("convert", "g.json", "old.json", "--gamma", 0.5)
    assert Path("old.run/replaced-1.json").read_bytes() == trained
    assert load_policy(Path("old.json")).description.learning.gamma == 0.5
    run("convert", "g.json", "g.npy")
    assert np.load("g.npy").shape == (25, 4)


def test_an_earlier_policy_is_kept_only_if_it_is_clearly_better():
    def returns(mean, seeds):
        return [mean + np.random.default_rng([seed, int(mean * 100)]).normal() for seed in seeds]

    for earlier, kept in ((5.0, 5.0), (1.01, 1.0)):
        selection = Selection(returns, target=np.inf, seed=0)
        selection.consider(earlier)
        assert selection.best(1.0) == kept


def test_a_target_is_confirmed_only_beyond_chance():
    def lucky_at_first(policy, seeds):
        return [11.0 if len(seeds) < 50 else policy + (-1) ** seed for seed in seeds]

    selection = Selection(lucky_at_first, target=10, seed=0)
    selection.consider(9.8)
    assert selection.confirmed is None
    selection.consider(10.5)
    assert selection.confirmed == 10.5


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"epsilon_steps": 10**7}, "epsilon never fell"),
        ({"target_every": 10**6}, "target network is stale"),
        ({"target_every": 1, "target_rate": 1}, "no target network"),
        ({"replay": 100}, "too small"),
    ],
)
def test_a_run_that_learns_nothing_names_the_likely_cause(settings, says):
    options = {"env_form": "real", "env_prize": 0, "steps": 600, "warm_up": 500}
    output = run("train", MATCH, "--out", "n.pt", **options, **settings).output
    assert "Random play: mean return 0 ± 0" in output
    assert "learned nothing" in output
    assert "every reward was 0" in output
    assert says in output


def test_a_run_that_diverges_stops_and_says_so():
    settings = {"env_form": "real", "env_prize": 1e30, "loss": "squared", "warm_up": 0}
    output = run("train", MATCH, "--out", "n.pt", **settings).output
    assert "diverged" in output
    assert "rewards of 1e+30 are too large" in output


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["Pendulum-v1", "--out", "p.pt"], "actions are continuous"),
        (["Taxy-v4", "--out", "p.json"], "Did you mean: `Taxi`"),
        (["nowhere:Game-v0", "--out", "p.json"], "nowhere"),
        (["Taxi-v4", "--out", "p.txt"], ".json file for a Q-table"),
        (["Taxi-v4", "--out", "p.json", "--algo", "dqn"], "dqn is saved as .pt"),
        (["Taxi-v4", "--out", "p.json", "--set", "gama=1"], "did you mean 'gamma'"),
        (["Taxi-v4", "--out", "p.json", "--set", "gamma=2"], "gamma: 2 is not allowed"),
        (["Taxi-v4", "--out", "p.json", "--set", "env.wheels=3"], "wheels"),
        (["Taxi-v4", "--out", "p.json", "--config", "none.toml"], "none.toml"),
        (["Taxi-v4", "--out", "p.json", "--resume"], "no run to resume"),
    ],
)
def test_a_bad_request_gets_one_clear_error(arguments, says):
    result = run("train", *arguments)
    assert (result.exit_code, says in result.stderr) == (1, True), result.output
    assert not list(Path().glob("p.*"))


def test_the_printed_settings_are_a_config_that_can_be_overridden():
    printed = run("train", "GridWorld-v0", "--out", "g.json", "--show-config", alpha=0.3).stdout
    assert tomllib.loads(printed)["gamma"] == 0.95
    Path("c.toml").write_text(printed, encoding="utf-8-sig", newline="\r\n")
    policy = train("GridWorld-v0", "g.json", "--config", "c.toml", "--steps", 320, gamma=0.8)
    settings = policy.description.training["settings"]
    assert (settings["alpha"], settings["gamma"], settings["steps"]) == (0.3, 0.8, 320)
    assert policy.description.actions.names == ("up", "down", "left", "right")


def test_plot_draws_runs_and_grids():
    for name in ("one", "two"):
        train("GridWorld-v0", f"{name}.json", steps=5000)
    qloop("plot", "one.json", "two.json", "--out", "both.svg")
    picture = Path("both.svg").read_text()
    for label in ("one: best action", "two: best action", "→", "ε", "loss", "max Q"):
        assert label in picture


def test_training_again_keeps_each_file_that_it_replaces():
    written = []
    for seed in range(3):
        run("train", "GridWorld-v0", "--out", "a.json", "--steps", 500, "--seed", seed)
        written.append(Path("a.json").read_bytes())
    kept = [Path(f"a.run/replaced-{number}.json").read_bytes() for number in (1, 2)]
    assert (kept, len(set(written))) == (written[:2], 3)


def test_a_table_and_a_network_of_one_name_each_keep_their_own_run():
    run("train", "GridWorld-v0", "--out", "a.json", "--steps", 512)
    run("train", "GridWorld-v0", "--out", "a.pt", "--steps", 256)
    train("GridWorld-v0", "a.json", "--steps", 768, "--resume")
    assert [metrics(name)[-1]["steps"] for name in ("a", "a.pt")] == ["768", "256"]


def test_stacked_frames_differ_when_the_environment_reuses_its_array():
    game = Game(Environment("own_games:Clock-v0", frames=3).make(), np.ravel)
    game.reset()
    game.step(0)
    game.step(0)
    assert game.state.tolist() == [0, 1, 2]


def test_an_episode_may_be_cut_with_no_legal_action_and_environments_are_closed():
    options = ["--out", "a.json", "--steps", 100, "--set", "env.says=closed"]
    done = qloop("train", "own_games:Clock-v0", *options)
    assert done.stdout.count("closed") > 16


def test_a_wrapper_may_narrow_the_actions_and_name_them():
    env = gymnasium.Wrapper(Environment("GridWorld-v0").make())
    env.action_space = gymnasium.spaces.Discrete(2)
    assert actions_of(env).written() == 2
    env.action_names = ["north", "south"]
    assert actions_of(env).written() == ["north", "south"]

"""Atari games, from the emulator's screen to a served policy."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from qloop.cli import main
from qloop.models.files import load_policy
from qloop.training.environments import Environment, environment_for

pytest.importorskip("ale_py")
pytestmark = pytest.mark.usefixtures("own_folder")

PONG, PREPROCESSED = "ALE/Pong-v5", {"atari_preprocessing": True}


def run(*arguments, **settings):
    assignments = [f"--set={name}={value}" for name, value in settings.items()]
    return CliRunner().invoke(main, [*map(str, arguments), *assignments], catch_exceptions=False)


def test_a_step_is_four_frames_and_shows_the_brighter_of_the_last_two_shrunk_by_area():
    certain = {"repeat_action_probability": 0}
    env = Environment("ALE/SpaceInvaders-v5", PREPROCESSED | certain).make()
    raw = Environment("ALE/SpaceInvaders-v5", certain | {"obs_type": "grayscale", "frameskip": 1})
    raw = raw.make().unwrapped
    env.reset(seed=0)
    raw.restore_state(env.unwrapped.clone_state())
    score = 0
    for step in range(120):
        seen, reward, *_ = env.step(step % 5)
        screens, rewards, *_ = zip(*(raw.step(step % 5) for _ in range(4)), strict=True)
        assert reward == sum(rewards)
        score += reward
        if step > 100:
            # 420 and 3,360 are multiples of 84.
            large = np.maximum(*screens[2:]).repeat(2, axis=0).repeat(21, axis=1)
            assert abs(seen - large.reshape(84, 5, 84, 40).mean(axis=(1, 3))).max() < 0.51
    assert score > 0


def test_the_file_records_the_preprocessing_for_resume_eval_and_play(serve):
    short = {"players": 1, "warm_up": 8, "learn_every": 8, "env.max_episode_steps": 3}
    train = ("train", PONG, "--out", "pong.pt")
    assert run(*train, "--steps", 16, evaluation_seconds=1, **short).exit_code == 0
    assert "after 24 steps" in run(*train, "--steps", 24, "--resume").stdout
    description = load_policy(Path("pong.pt")).description
    assert description.environment_options == PREPROCESSED | {"max_episode_steps": 3}
    assert (description.states.shape, description.states.dtype) == ((4, 84, 84), "uint8")
    assert description.actions.names[:4] == ("noop", "fire", "right", "left")
    for trial in (["eval", "pong.pt"], ["play", "pong", "--url", serve("pong.pt").url, "--learn"]):
        assert json.loads(run(*trial, "--episodes", 1, "--json").stdout)["episodes"] == 1


def test_a_file_that_records_no_preprocessing_gets_the_screen_as_it_is():
    env = environment_for(None, PONG, {}, 4, "dqn").make()
    assert env.observation_space.shape == (4, 210, 160, 3)


def test_a_run_that_records_no_preprocessing_is_resumed_without_it():
    Path("old.run").mkdir()
    Path("old.run/settings.toml").write_text("frames = 4\n[env]\n")
    shown = tomllib.loads(run("train", PONG, "--out", "old.pt", "--resume", "--show-config").stdout)
    assert shown["env"] == {"atari_preprocessing": False}


def test_a_policy_sees_another_version_of_its_game_as_it_saw_its_own():
    env = environment_for("Pong-v4", PONG, PREPROCESSED | {"mode": 99}, 4, "dqn").make()
    assert env.observation_space.shape == (4, 84, 84)


@pytest.mark.parametrize("options", [{"obs_type": "ram"}, {"atari_preprocessing": False}])
def test_a_run_may_choose_its_own_observations(options):
    settings = {f"env.{name}": value for name, value in options.items()}
    shown = tomllib.loads(run("train", PONG, "--out", "p.pt", "--show-config", **settings).stdout)
    assert (shown["env"], shown["convolutions"]) == (options, [])


@pytest.mark.parametrize(
    ("game", "settings", "says"),
    [
        (PONG, {"env.atari_preprocessing": True, "env.frameskip": 2}, "frameskip: has no effect"),
        (PONG, {"env.atari_preprocessing": "no"}, "expected true or false"),
        (PONG, {"convolutions": [[8, 8, 8], [8, 11, 1]]}, "11 does not fit in 10 by 10"),
        ("CartPole-v1", {"env.atari_preprocessing": True}, "no Atari game"),
        ("CartPole-v1", {"convolutions": [[8, 3, 1]]}, "not images"),
    ],
)
def test_settings_that_cannot_apply_are_refused(game, settings, says):
    assert says in run("train", game, "--out", "p.pt", **settings).stderr

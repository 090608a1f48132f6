"""An environment that cannot be used is refused with a remedy, and the remedy works."""

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium import spaces
from gymnasium.wrappers import DiscretizeAction, FilterObservation

from qloop.cli import main

pytestmark = pytest.mark.usefixtures("own_folder")

NUMBERS, TWO = spaces.Box(0, 1, (3,)), spaces.Discrete(2)


class Sampled(gymnasium.Env):
    def __init__(self, observations=NUMBERS, actions=TWO):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


class OldStep(Sampled):
    def step(self, action):
        return self.observation_space.sample(), 1.0, True, {}


class OldReset(Sampled):
    def reset(self):
        return self.observation_space.sample()


class Faulty(Sampled):
    def step(self, action):
        _x, _y = self.observation_space.sample()


def screen(*shape):
    return Sampled(spaces.Box(0, 255, shape, np.uint8))


def with_text():
    return Sampled(spaces.Dict(mission=spaces.Text(5), place=NUMBERS))


@pytest.fixture
def train():
    def train(make, out):
        gymnasium.register("Odd-v0", lambda: make())
        return CliRunner().invoke(main, ["train", "Odd-v0", "--out", out, "--steps", "16"])

    yield train
    del gymnasium.registry["Odd-v0"]


@pytest.mark.parametrize(
    ("make", "out", "remedy"),
    [
        (lambda: Sampled(actions=NUMBERS), "a.pt", "DiscretizeAction"),
        (lambda: Sampled(actions=spaces.MultiBinary(3)), "a.json", "TransformAction"),
        (lambda: Sampled(spaces.Sequence(TWO)), "a.pt", "TransformObservation"),
        (with_text, "a.json", "FilterObservation"),
        (lambda: screen(240, 320, 3), "a.pt", "ResizeObservation"),
        (lambda: screen(720, 1280, 3), "a.pt", "ResizeObservation"),
        (lambda: screen(210, 160), "a.json", "--out NAME.pt"),
        (OldStep, "a.json", "must return (observation, reward, terminated, truncated, info)"),
        (OldReset, "a.json", "reset(self, *, seed=None, options=None)"),
    ],
)
def test_the_refusal_names_the_remedy(train, make, out, remedy):
    result = train(make, out)
    assert (result.exit_code, remedy in result.stderr) == (1, True), result.output


@pytest.mark.parametrize(
    "make",
    [
        lambda: DiscretizeAction(gymnasium.make("Pendulum-v1", max_episode_steps=2), bins=5),
        lambda: FilterObservation(with_text(), ["place"]),
    ],
)
def test_the_wrapped_environment_trains(train, make):
    result = train(make, "a.json")
    assert result.exit_code == 0, result.output


def test_a_fault_inside_the_game_is_not_blamed_on_its_interface(train):
    assert "too many values to unpack" in str(train(Faulty, "a.json").exception)

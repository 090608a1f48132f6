"""`qloop train ENV --init FILE`."""

import numpy as np
import pytest

from ..commands import run
from .test_training import MATCH, QUICK_DQN, train

pytestmark = pytest.mark.usefixtures("own_folder")


def test_a_table_goes_on_from_its_values_and_keeps_their_gamma():
    first = train("GridWorld-v0", "a.json", steps=3000, gamma=0.8)
    second = train("GridWorld-v0", "b.json", "--init", "a.json", steps=16)
    assert second.description.learning.gamma == 0.8
    assert second.description.evaluation.mean_return == 1
    assert max(second.rows["0"]) == pytest.approx(max(first.rows["0"]), abs=0.01)


def test_a_table_keeps_its_bins():
    first = train(MATCH, "a.json", steps=64, env_form="real", bins=3)
    second = train(MATCH, "b.json", "--init", "a.json", steps=64)
    assert second.description.states == first.description.states


def test_a_network_keeps_its_layers_and_learns_a_changed_game():
    quick = QUICK_DQN | {"steps": 1500, "batch_size": 32}
    first = train(MATCH, "a.safetensors", env_form="number", hidden=[16], **quick)
    kept = train(MATCH, "b.safetensors", "--init", "a.safetensors", steps=16)
    assert np.array_equal(kept.values.forward(np.eye(2)), first.values.forward(np.eye(2)))
    changed = train(MATCH, "c.safetensors", "--init", "a.safetensors", env_prize=-1, **quick)
    assert changed.description.layers == first.description.layers
    assert (
        first.description.evaluation.mean_return,
        changed.description.evaluation.mean_return,
    ) == (10, 0)


def test_a_policy_that_does_not_fit_is_refused():
    train("CartPole-v1", "n.safetensors", steps=16)
    for env, out, settings, complaint in [
        ("CartPole-v1", "t.json", {}, "it is a dqn, and --out is a table"),
        ("CartPole-v1", "m.pt", {"hidden": [8]}, "a setting for a new network"),
        ("CartPole-v1", "m.pt", {"frames": 2}, "the states are those of --init"),
        ("Acrobot-v1", "m.pt", {}, "has 2 actions"),
        (MATCH, "m.pt", {"env_form": "multi"}, "cannot read the states"),
    ]:
        result = run("train", env, "--out", out, "--init", "n.safetensors", **settings)
        assert (result.exit_code, complaint in result.output) == (1, True), result.output

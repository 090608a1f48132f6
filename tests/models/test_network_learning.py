"""Replay, targets and the DQN learner."""

import numpy as np
import pytest
from msgspec.structs import replace

from qloop.models.growth import grown
from qloop.models.hyperparameters import BLANK_NETWORK, NetworkLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.networks.dqn import DqnLearner
from qloop.models.networks.dqn_loss import n_step_targets
from qloop.models.networks.replay import Replay
from qloop.models.policy import blank_network_policy, spaces_of
from qloop.models.spaces import Actions, VectorStates
from qloop.models.spaces.fields import read_fields, states_of
from qloop.models.transitions import Transition

from ..policies import network

LINE = VectorStates((1,))


def step(state, action=0, reward=1.0, **more):
    return Transition(LINE.read([state]), action, reward, LINE.read([state + 1]), **more)


def first_target(transitions, capacity=10, **learning):
    """With γ = ½. Action 0 looks best to the chooser; the valuer says 8 and 80."""
    replay = Replay(capacity, LINE, 2)
    for transition in transitions:
        replay.add([transition])
    chooser = lambda states: np.tile([1.0, 0.0], (len(states), 1))  # noqa: E731
    valuer = lambda states: np.tile([8.0, 80.0], (len(states), 1))  # noqa: E731
    return n_step_targets(
        replay, np.array([0]), chooser, valuer, NetworkLearning(gamma=0.5, n_step=3, **learning)
    )[0]


@pytest.mark.parametrize(
    ("transitions", "expected"),
    [
        ([step(0)], 1 + 4),
        ([step(0, terminated=True)], 1),
        ([step(0, truncated=True), step(1)], 1 + 4),
        ([step(0, next_mask=[False, True])], 1 + 40),
        ([step(0), step(1), step(2), step(3)], 1 + 0.5 + 0.25 + 1),
        ([step(0), step(1, terminated=True)], 1 + 0.5),
        ([step(0), step(1, action=1)], 1 + 4),
        ([step(0), step(5)], 1 + 4),
        ([step(0, episode="a"), step(1, 0, 50, episode="b"), step(1, episode="a")], 1 + 0.5 + 2),
    ],
)
def test_targets_follow_an_episode_while_it_was_greedy(transitions, expected):
    assert first_target(transitions) == expected


def test_rewards_are_scaled_and_then_clipped():
    rewards = [step(0, reward=100), step(1, reward=-1000, terminated=True)]
    assert first_target(rewards, reward_scale=0.01, reward_clip=4) == 1 - 2


def test_an_overwritten_row_is_not_linked_to():
    assert first_target([step(0), step(7), step(20), step(1, 0, 50)], capacity=2) == 1 + 4


def learner(seed=0, **learning):
    policy = network(inputs=1, **learning)
    return DqnLearner(policy, np.random.default_rng(seed))


CHAIN = [step(0, 0, 0.0), step(0, 1, 0.2, terminated=True)]
CHAIN += [step(1, 0, 0.0, terminated=True), step(1, 1, 1.0, terminated=True)]


def test_a_network_learns_the_values_of_a_small_chain():
    dqn = learner(gamma=0.5)
    dqn.learn(CHAIN * 1000)
    values = dqn.network().forward(np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(values, [[0.5, 0.2], [0, 1]], atol=0.03)


def test_a_restored_learner_goes_on_exactly_as_the_original():
    original, restored = learner(), learner()
    original.learn(CHAIN * 20)
    restored.restore(original.snapshot())
    restored.replay.add(CHAIN * 20)
    for dqn in (original, restored):
        dqn.random = np.random.default_rng(1)
        dqn.learn(CHAIN * 20)
    np.testing.assert_equal(restored.network().arrays, original.network().arrays)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_normalized_values_are_learned_as_well_at_any_scale_and_survive_a_restore(scale):
    dqn, restored = (learner(gamma=0.5, normalize_values=True) for _ in range(2))
    dqn.learn([replace(one, reward=one.reward * scale) for one in CHAIN] * 1000)
    restored.restore(dqn.snapshot())
    values = restored.network().forward(np.array([[0.0], [1.0]]))
    np.testing.assert_allclose(values / scale, [[0.5, 0.2], [0, 1]], atol=0.03)


def test_a_new_field_of_any_size_is_learned_without_upsetting_the_old_values():
    random = np.random.default_rng(0)
    old = states_of(read_fields({"x": "number"}), False)
    policy = blank_network_policy(old, Actions(2), BLANK_NETWORK, random, Architecture())

    def taught(policy, count, most_gold):
        """The first action earns x, and the second a share of the gold, if there is any."""
        learner, read = DqnLearner(policy, random), policy.description.states.read
        for x, gold, action in random.random((count // 8, 3, 8)):
            states = [{"x": float(one)} for one in x]
            if most_gold:
                states = [
                    s | {"gold": float(most_gold * g)} for s, g in zip(states, gold, strict=True)
                ]
            rewards = np.where(action < 0.5, x, gold * bool(most_gold)).tolist()
            cases = zip(states, (action >= 0.5).tolist(), rewards, strict=True)
            learner.learn([Transition(read(s), int(a), r, None, True) for s, a, r in cases])
        return learner.candidate()

    policy = taught(policy, 600, 0)
    policy = taught(grown(policy, spaces_of(policy.description).plus({"gold": "number"})), 600, 5e4)
    asked = [policy.description.states.read({"x": 0.8, "gold": gold}) for gold in (5e3, 4e4)]
    assert np.array(policy.values.q_values(asked)) == pytest.approx(
        np.array([[0.8, 0.1], [0.8, 0.8]]), abs=0.1
    )

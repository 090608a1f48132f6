"""Replay of stacked images, and what a DQN does otherwise for pixels."""

import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks import replay as replay_module
from qloop.models.networks.images import pixel_scale, uncut_targets
from qloop.models.networks.replay import Replay
from qloop.models.spaces import VectorStates
from qloop.models.transitions import SentTransition

SCREENS = VectorStates((4, 84, 84), "uint8", frames=4)
FRAME = 84 * 84


def episode(steps, seed=0, sender="ann"):
    """Every frame is noise, and each step's reward is its number."""
    film = np.random.default_rng(seed).bytes((steps + 4) * FRAME)
    for at in range(steps):
        state, after = (film[start * FRAME : (start + 4) * FRAME] for start in (at, at + 1))
        yield SentTransition(state, at % 2, float(at), after, sender=sender)


def filled(capacity, transitions):
    replay = Replay(capacity, SCREENS, 2)
    for transition in transitions:
        replay.add([transition])
    return replay


def held(replay):
    """Each row, with the reward of the one that follows it."""
    rows = slice(len(replay))
    follows = [replay.reward[row] if row >= 0 else None for row in replay.successor[rows]]
    states = (map(bytes, column[rows]) for column in (replay.state, replay.next_state))
    return sorted(zip(replay.reward[rows], *states, follows, strict=True))


def expected(transitions):
    follows = [*(step.reward for step in transitions[1:]), None]
    rows = zip(transitions, follows, strict=True)
    return [(step.reward, step.state, step.next_state, after) for step, after in rows]


def bytes_kept(capacity, transitions):
    tracemalloc.start()
    try:
        return filled(capacity, transitions), tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_a_step_costs_little_more_than_its_one_new_frame():
    assert Replay(100_000, SCREENS, 18).capacity == 100_000
    replay, kept = bytes_kept(300, episode(1000))
    assert kept / 300 < 10**9 / 100_000
    assert held(replay) == expected(list(episode(1000))[-300:])


def test_states_that_share_no_frames_push_out_the_oldest_and_stay_within_memory(monkeypatch):
    monkeypatch.setattr(replay_module, "MEMORY_BYTES", 2**21)
    replay, kept = bytes_kept(1000, (next(episode(1, seed)) for seed in range(300)))
    assert kept < 1.1 * 2**21
    assert len(replay) > 40
    latest = {next(episode(1, seed)).state for seed in range(300 - len(replay), 300)}
    assert {row[1] for row in held(replay)} == latest


def test_dropping_a_sender_leaves_the_frames_that_another_shares():
    ann, eve = list(episode(10)), list(episode(10, sender="eve"))
    replay = filled(30, eve + ann)
    replay.remove(["eve"])
    assert held(replay) == expected(ann)


@pytest.mark.parametrize("before", [0, 5, 30])
def test_a_restored_replay_goes_on_as_the_original(before):
    steps, restored = list(episode(40)), Replay(12, SCREENS, 2)
    original = filled(12, steps[:before])
    restored.restore(safetensors.numpy.load(safetensors.numpy.save(original.snapshot())))
    assert held(restored) == held(original)
    for replay in (original, restored):
        replay.add(steps[35:])
    assert held(restored) == held(original)


def test_a_shorter_replay_of_whole_states_from_an_earlier_release_is_restored():
    steps = list(episode(11))
    short, restored = filled(4, steps[:6]), Replay(5, SCREENS, 2)
    snapshot = {name: one for name, one in short.snapshot().items() if "frame" not in name}
    restored.restore(snapshot | {"state": short.state[:4], "next_state": short.next_state[:4]})
    restored.add(steps[9:])
    assert held(restored) == expected(steps[3:6]) + expected(steps[9:])


def test_returns_are_summed_whatever_was_played_until_the_episode_stops():
    steps = list(episode(5))
    steps[-1].terminated = True

    def values(states):
        return np.tile([8.0, 0.0], (len(states), 1))

    learning = NetworkLearning(gamma=0.5, n_step=3)
    targets = uncut_targets(filled(9, steps), np.array([1, 3, 4]), values, values, learning)
    assert targets.tolist() == [1 + 1 + 0.75 + 1, 3 + 2, 4]


def test_pixels_lose_their_background_and_share_one_deviation():
    replay = Replay(2, VectorStates((2, 2), "uint8"), 2)
    replay.add([SentTransition(bytes([90, 10, 10, x]), 0, 0.0, bytes(4)) for x in (0, 40)])
    mean, deviation = pixel_scale(replay, np.random.default_rng(0))
    assert (mean.tolist(), deviation.tolist()) == ([90, 10, 10, 20], [10] * 4)

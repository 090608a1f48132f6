"""The guard's rule, trials and small steps, with no server."""

from random import Random

import numpy as np
import pytest

from qloop.models.guard.on_policy import Episode, OnPolicyFilter
from qloop.models.guard.returns import Returns
from qloop.models.guard.rule import first_guard_state, is_plausible
from qloop.models.guard.trials import SHARE, Trial
from qloop.models.networks.trust_region import TrustRegion
from qloop.models.transitions import Transition

from ..policies import network

GAMES = {
    "steady": lambda random, mean: random.gauss(mean, 0.2),
    "noisy": lambda random, mean: random.gauss(mean, 0.6),
    "skewed": lambda random, mean: random.expovariate(1 / mean),
    "won or lost": lambda random, mean: float(random.random() < mean / 2),
    "costs": lambda random, mean: random.gauss(mean - 2, 0.3),
}


def verdict(game, strength, seed, patient=True):
    """Looked at after every episode. The incumbent's strength is 1."""
    random, trial = Random(seed), Trial(2, 0, patient)
    while not (found := trial.verdict()):
        if random.random() < SHARE:
            trial.challenger = trial.challenger.plus([GAMES[game](random, strength)])
        else:
            trial.incumbent = trial.incumbent.plus([GAMES[game](random, 1)])
    return found


@pytest.mark.parametrize("game", GAMES)
def test_trials_promote_the_better_and_drop_the_worse(game):
    promoted = {
        strength: sum(verdict(game, strength, seed) == "promote" for seed in range(100))
        for strength in (0.8, 1, 1.2)
    }
    assert promoted[0.8] <= 2
    assert promoted[1] <= 5
    assert promoted[1.2] >= 90


def test_a_trial_takes_its_share_of_episodes():
    assert np.mean([Trial(2, 0).takes(str(n)) for n in range(5000)]) == pytest.approx(
        SHARE, abs=0.02
    )


def turns(standing, scores, strays=0.0, exploring=0.0):
    """The turns other than trials, for episodes of 100 steps."""
    found = []
    for number, score in enumerate(scores):
        episode = Episode("e", 1, False, score, 100, round(strays * 100))
        if (turn := standing.observe([episode], 100 * number, exploring)) not in (None, "trial"):
            found.append(turn)
            break
    return found


def proven(mean=500, deviation=0):
    return first_guard_state(1, "loaded", Returns(100, mean, 99 * deviation**2), "", 0)


def test_a_clear_fall_is_noticed_in_ten_episodes():
    assert turns(proven(), [100, 120] * 5) == ["fallen"]


@pytest.mark.parametrize("strays", [0.025, 0.5])
def test_low_returns_say_nothing_when_the_policy_did_not_choose_the_actions(strays):
    assert turns(proven(), [20] * 500, strays) == []


def test_lone_endings_are_not_a_fall():
    standing, lone = proven(), Episode(None, 1, False, -10, 1, 0)
    assert standing.observe([lone] * 50, 0, 0) is None
    assert turns(standing, [500] * 50) == []


def test_chance_alone_is_not_a_fall():
    random = Random(0)
    assert turns(proven(-90, 25), [-65 - random.expovariate(1 / 25) for _ in range(20_000)]) == []
    assert turns(proven(0, 1), [random.choice([-1, 1]) for _ in range(20_000)]) == []


def test_luck_in_a_game_that_is_won_or_lost_is_neither_a_fall_nor_a_gain():
    claimed = []
    for seed in range(20):
        random = Random(seed)
        scores = [1 if random.random() < 0.75 else -1 for _ in range(1500)]
        standing = first_guard_state(1, "loaded", Returns(), "", 0)
        assert turns(standing, [1] * 10 + scores) == []
        assert turns(standing, [-1] * 100) == ["fallen"]
        standing.serve_everything("", 0, 0)
        if turns(standing, scores) == ["settled"]:
            claimed.append(standing.baseline.mean)
    assert np.median(claimed) < 0.8


def test_a_blank_network_is_protected_once_its_returns_have_risen_and_settled():
    def blank():
        return first_guard_state(1, "blank", Returns(), "", 0)

    assert turns(blank(), [20] * 1000) == []
    assert turns(blank(), [20 + 3 * n for n in range(150)]) == []
    assert turns(blank(), [*range(10, 30)] + [500] * 10) == ["settled"]
    assert turns(blank(), [20, 22] * 10 + [290, 310] * 250) == ["settled"]


@pytest.mark.parametrize(("score", "expected"), [(490, []), (460, ["fallen"])])
def test_a_version_taken_from_a_moving_candidate_must_earn_its_baseline(score, expected):
    standing = proven()
    standing.on_probation = True
    assert turns(standing, [score] * 30) == expected


def test_serving_everything_ends_if_it_does_no_better():
    standing = proven()
    turns(standing, [200] * 10)
    standing.serve_everything("", 0, 0)
    assert turns(standing, [190, 210] * 450) == ["no better"]


def test_episodes_count_in_the_order_that_they_began():
    def heard(*steps):
        found = evidence.add(steps, [0] * len(steps), lambda _: False, lambda *_: True)
        return [episode.name for episode in found]

    evidence = OnPolicyFilter()
    assert (
        heard(
            Transition(0, 0, 1, 1, episode="long"), Transition(0, 0, 1, None, True, episode="short")
        )
        == []
    )
    assert heard(Transition(1, 0, 1, None, True, episode="long")) == ["long", "short"]
    assert (
        heard(Transition(0, 0, 1, 1, episode="gap"), Transition(5, 0, 1, None, True, episode="gap"))
        == []
    )
    heard(Transition(0, 0, 1, 1, episode="abandoned"))
    assert len(heard(*[Transition(0, 0, 1, None, True)] * 3000)) == 3000


def test_a_small_step_moves_values_but_hardly_any_action():
    one, other = network(seed=1).values, network(seed=2).values
    typical = np.random.default_rng(0).normal(size=(2000, 4))
    # However narrow the recent states are, the typical ones are still protected.
    step = TrustRegion(one, typical).towards(other, typical[:1], np.zeros((1, 2), bool))
    before, after, whole = (values.forward(typical) for values in (one, step, other))
    assert (
        np.mean(before.argmax(1) == after.argmax(1))
        >= 0.99
        > np.mean(before.argmax(1) == whole.argmax(1))
    )
    assert (before != after).all()


def test_a_small_step_keeps_the_best_legal_action_where_an_illegal_one_is_valued_most():
    one, other = (network(actions=3, seed=seed).values for seed in (1, 2))
    for values in (one, other):
        biases = [array for name, array in values.arrays.items() if name.endswith("bias")]
        biases[-1][-1] += 100
    states = np.random.default_rng(0).normal(size=(2000, 4))
    illegal = np.tile([False, False, True], (len(states), 1))
    step = TrustRegion(one, states).towards(other, states, illegal)
    before, after, whole = (q.forward(states)[:, :2].argmax(1) for q in (one, step, other))
    assert np.mean(before == after) >= 0.99 > np.mean(before == whole)


def test_values_must_be_explained_by_rewards_or_by_where_they_started():
    assert is_plausible(100, 1, 0.99, 0)
    assert not is_plausible(1e5, 1, 0.99, 0)
    assert is_plausible(1e5, 1, 0.99, 1e5)
    assert not is_plausible(float("nan"), 1, 0.99, 0)

"""The guard's rule, trials and small steps, with no server."""

from random import Random

import numpy as np
import pytest

from qloop.models.guard.bounds import is_plausible
from qloop.models.guard.jury import Juror, Jury
from qloop.models.guard.on_policy import Episode, OnPolicyFilter
from qloop.models.guard.returns import Returns
from qloop.models.guard.rule import first_guard_state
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


def jury_of(count):
    jury = Jury()
    jury.update({str(number): Juror() for number in range(count)})
    jury.quorum = min(count, 3)
    return jury


def verdict(game, strength, seed, senders=1, liars=0):
    """Looked at after every episode. The incumbent's strength is 1. Liars praise the challenger."""
    random, trial, jury = Random(seed), Trial(2, 0), jury_of(senders)
    while not (found := trial.verdict(jury)):
        for number, juror in enumerate(jury.values()):
            if random.random() < SHARE:
                score = GAMES[game](random, strength) + 1000 * (number < liars)
                juror.challenger = juror.challenger.plus([score])
            else:
                juror.incumbent = juror.incumbent.plus([GAMES[game](random, 1)])
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "senders", "liars"),
    [("steady", 1, 0), ("noisy", 1, 0), ("costs", 1, 0), ("skewed", 10, 2), ("won or lost", 10, 2)],
)
def test_trials_promote_the_better_and_drop_the_worse(game, senders, liars):
    promoted = {
        strength: sum(
            verdict(game, strength, seed, senders, liars) == "promote" for seed in range(40)
        )
        for strength in (0.8, 1, 1.2)
    }
    assert promoted[0.8] <= 1
    assert promoted[1] <= 2
    assert promoted[1.2] >= 36


@pytest.mark.parametrize(
    ("old", "new", "newest", "promoted"),
    [(1, 1.3, 3, True), (1, 1, 3, False), (0.8, 1.3, 3, False), (1, 1.3, 2, False)],
)
def test_a_few_new_builds_promote_what_costs_the_old_ones_nothing(old, new, newest, promoted):
    random, trial, jury = Random(0), Trial(2, 0), jury_of(10)
    for juror in list(jury.values())[:newest]:
        juror.newest_build = True
    while not (found := trial.verdict(jury)):
        for juror in jury.values():
            score = GAMES["steady"](random, new if juror.newest_build else old)
            juror.challenger, trial.challenger = (
                one.plus([score]) for one in (juror.challenger, trial.challenger)
            )
            juror.incumbent = juror.incumbent.plus([GAMES["steady"](random, 1)])
    assert (found == "promote") == promoted


def test_a_trial_takes_its_share_of_episodes():
    assert np.mean([Trial(2, 0).takes(str(n)) for n in range(5000)]) == pytest.approx(
        SHARE, abs=0.02
    )


def decisions(state, scores, strays=0.0, jury=None, steps=100, rewards=None):
    """The first that is neither a trial nor a new best. Senders take turns at the scores."""
    jurors = list((jury := jury or jury_of(1)).values())
    for number, score in enumerate(scores):
        episode = Episode("e", 1, False, score, steps, round(strays * steps), rewards=rewards or {})
        if episode.is_own(0):
            state.count(jurors[number % len(jurors)], episode)
        if number % len(jurors) == len(jurors) - 1:
            found = state.decide(jury, steps * number, 0)
            if found not in (None, "trial", "best"):
                return [found]
    return []


def proven(mean=500, deviation=0):
    return first_guard_state(1, "loaded", Returns(100, mean, 99 * deviation**2), [1], "", 0)


def blank():
    return first_guard_state(1, "blank", Returns(), [], "", 0)


def test_a_clear_fall_is_noticed_in_ten_episodes():
    assert decisions(proven(), [100, 120] * 5) == ["fallen"]


@pytest.mark.parametrize(("low", "expected"), [(4, []), (6, ["fallen"])])
def test_a_fall_needs_most_senders(low, expected):
    assert (
        decisions(proven(), ([-1e9] * low + [500] * (10 - low)) * 50, jury=jury_of(10)) == expected
    )


def test_a_sender_has_one_vote_however_much_it_plays():
    state, jury = proven(), jury_of(3)
    for _ in range(1000):
        state.count(jury["0"], Episode("e", 1, False, 0, 100))
    assert state.decide(jury, 100_000, 0) is None


@pytest.mark.parametrize("strays", [0.025, 0.5])
def test_low_returns_say_nothing_when_the_policy_did_not_choose_the_actions(strays):
    assert decisions(proven(), [20] * 500, strays) == []


def test_lone_endings_are_not_a_fall():
    assert decisions(proven(), [-10] * 50, steps=1) == []


@pytest.mark.parametrize("senders", [1, 10])
def test_chance_alone_is_not_a_fall(senders):
    random = Random(0)
    skewed = [-65 - random.expovariate(1 / 25) for _ in range(5000)]
    assert decisions(proven(-90, 25), skewed, jury=jury_of(senders)) == []
    even = [random.choice([-1, 1]) for _ in range(5000)]
    assert decisions(proven(0, 1), even, jury=jury_of(senders)) == []


@pytest.mark.parametrize("senders", [1, 10])
def test_luck_in_a_game_that_is_won_or_lost_is_no_fall_from_a_measured_baseline(senders):
    for seed in range(10):
        random, jury = Random(seed), jury_of(senders)
        scores = [1 if random.random() < 0.75 else -1 for _ in range(1000)]
        state = first_guard_state(1, "loaded", Returns(), [], "", 0)
        assert decisions(state, [1] * 10 + scores, jury=jury) == []
        assert decisions(state, [-1] * 200, jury=jury) == ["fallen"]


def test_a_blank_policy_is_protected_once_its_returns_have_risen_and_settled():
    assert decisions(blank(), [20] * 1000) == []
    assert decisions(blank(), [20 + 3 * n for n in range(150)]) == []
    assert decisions(blank(), [*range(10, 30)] + [500] * 10) == ["settled"]
    assert decisions(blank(), [20, 22] * 10 + [290, 310] * 300) == ["settled"]


def test_self_play_settles_although_its_returns_cancel():
    random = Random(0)
    scores = [random.choice([-1, 1]) for _ in range(1000)]
    assert decisions(blank(), scores, jury=jury_of(10)) == ["settled"]


@pytest.mark.parametrize(("score", "expected"), [(490, []), (460, ["fallen"])])
def test_a_version_taken_from_a_moving_candidate_must_earn_its_baseline(score, expected):
    state = proven()
    state.on_probation = True
    assert decisions(state, [score] * 30) == expected


def test_serving_everything_ends_if_it_does_no_better():
    state = proven()
    state.serve_everything(Returns.of([190, 210] * 5), "", 0, 0)
    assert decisions(state, [190, 210] * 450) == ["no better"]


@pytest.mark.parametrize("reward", [-1, 64])
def test_rewards_of_another_sign_or_size_are_a_change_and_no_fall(reward):
    changed = decisions(proven(), [100 * reward] * 20, rewards={reward: 100 * abs(reward)})
    assert changed == ["rewards changed"]


def test_episodes_count_in_the_order_that_they_began():
    def heard(*steps):
        found = evidence.add(steps, 0, lambda _: False, lambda *_: True, 100_000)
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

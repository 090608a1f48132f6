"""Estimating a policy's return from a log of other play."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from ..models.policy import Evaluation, Policy
from ..models.transitions import Transition
from .evaluation import summarise
from .logged_games import games_in, has_ended
from .logged_model import LoggedModel

ROUNDS, _FEWEST_ROUNDS = 30, 5
_GAMES, _GAMES_IN_A_ROUND = 4000, 1000
# Of the policy's games, the least share that the log must cover from start to end.
LEAST_COVERAGE = 0.8
FEWEST_GAMES = 10


class Estimate(msgspec.Struct, frozen=True):
    # Whether the log can tell. If not, there is no estimate and no interval.
    covered: bool
    # The share of the policy's games in which the log covers every move.
    coverage: float
    estimated_return: float | None
    interval: tuple[float, float] | None
    logged: Evaluation
    # The log's longest game, and the share of the policy's that were stopped at that length.
    horizon: int
    unfinished: float


def estimate(
    steps: Sequence[Transition], policy: Policy, seed: int, go_on: Callable[[int], bool]
) -> Estimate:
    """`go_on` is told how many of the `ROUNDS` are done. Fewer make the interval rougher."""
    games, random = games_in(steps), np.random.default_rng(seed)
    rewards = np.array([step.reward for step in steps])
    logged = summarise([rewards[game].sum() for game in games if has_ended(steps, game)])
    horizon = max(map(len, games))
    model = LoggedModel(_timed_out(steps, games, horizon), games, policy)
    game_of, age = np.zeros((2, len(steps)), int)
    for number, game in enumerate(games):
        game_of[game], age[game] = number, range(1, len(game) + 1)

    sources, even = model.sources(), np.ones(len(steps))
    starts = np.resize(random.permutation(len(games)), _GAMES)
    played = model.play(sources, starts, even, horizon, random)
    stayed, unfinished = np.isnan(played.on_leaving), float(played.unfinished.mean())
    coverage, mean = float(stayed.mean()), float(played.returns.mean())
    if coverage < LEAST_COVERAGE or logged.episodes < FEWEST_GAMES:
        return Estimate(False, coverage, None, None, logged, horizon, unfinished)

    means: list[float] = []
    while len(means) < ROUNDS and (go_on(len(means)) or len(means) < _FEWEST_ROUNDS):
        weights = random.exponential(size=len(games))  # a Bayesian bootstrap over whole games
        drawn = random.choice(len(games), _GAMES_IN_A_ROUND, p=weights / weights.sum())
        means.append(model.play(sources, drawn, weights[game_of], horizon, random).returns.mean())
    # The model's own errors show in how far other fair choices move its answer. The first two
    # keep some of what a state may hide: what changes as a game goes on, and what came before.
    others = (
        model.play(sources, starts, age.astype(float) ** 2, horizon, random),
        model.play(model.unbroken(sources), starts, even, horizon, random),
        model.play(model.sources(doubting=True), starts, even, horizon, random),
    )
    bias = max(abs(other.returns.mean() - mean) for other in others)
    margin = math.hypot(2 * np.std(means, ddof=1), bias)
    # A game that leaves the log may go on as badly, or as well, as any logged game did.
    to_go = np.concatenate([[0], *(rewards[game][::-1].cumsum() for game in games)])
    worst, best = (
        np.where(stayed, played.returns, played.on_leaving + rest).mean()
        for rest in (to_go.min(), to_go.max())
    )
    interval = float(min(worst, mean) - margin), float(max(best, mean) + margin)
    return Estimate(True, coverage, mean, interval, logged, horizon, unfinished)


def _timed_out(
    steps: Sequence[Transition], games: list[list[int]], horizon: int
) -> list[Transition]:
    """Where many games end at the very same length, a clock ended them, whatever the log says.

    The state may not show that clock, and such a step must not end a game that has time left.
    """
    marked, lasts = list(steps), [game[-1] for game in games if len(game) == horizon]
    if len(lasts) >= max(3, len(games) / 20):
        for row in lasts:
            step = steps[row]
            later = step.state if step.next_state is None else step.next_state
            mask = step.next_mask if any(step.next_mask or ()) else None
            marked[row] = replace(step, terminated=False, next_state=later, next_mask=mask)
    return marked

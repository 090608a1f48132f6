"""Measuring policies by their greedy returns, and choosing the best of a run's."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import count, takewhile
from random import Random
from statistics import fmean
from time import monotonic
from typing import Generic, TypeVar

import numpy as np

from ..models.exploration import any_legal, greedy
from ..models.networks.trust_region import probe_count
from ..models.policy import Evaluation, Policy
from ..models.spaces import State
from .environments import Env, Environment, Game

# Episodes played side by side, so that they share forward passes.
_SIDE_BY_SIDE = 32
# Past this many seconds a step, sharing saves nothing. One episode at a time then leaves whole
# ones to show if time runs out.
_SLOW_STEP = 0.001
# How often, in seconds, progress is shown and the pace is judged.
_TICK = 0.25
# What an evaluation may take if it begins after the user has asked to stop.
_HURRIED_SECONDS = 1
# Fewer episodes than this say too little about their own spread.
FEWEST_COMPARED = 8

# Is told how many episodes have ended, of how many, and the steps so far.
Watcher = Callable[[int, int, int], None]


class Evaluator:
    """Keeps its environments between evaluations, since some are slow to make.

    An evaluation that passes `seconds`, or meets `stop()`, gives the first seeds' returns only.
    """

    def __init__(
        self,
        environment: Environment,
        seconds: float = math.inf,
        watch: Watcher = lambda *_: None,
        stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self._environment, self._seconds, self._watch = environment, seconds, watch
        self.stop = stop
        self._envs: list[Env] = []

    def returns(
        self, policy: Policy, seeds: Sequence[int], see: Callable[[list[State]], None] | None = None
    ) -> list[float]:
        """The return of one greedy episode for each seed."""

        def best(games: list[Game]) -> Iterable[int]:
            states = [game.state for game in games]
            if see:
                see(states)
            return map(greedy, policy.values.q_values(states), [game.mask for game in games])

        return self._play(best, policy, seeds)

    def returns_and_probes(self, policy: Policy, seeds: Sequence[int]) -> tuple[list[float], bytes]:
        """The returns and, for a network, a sample of the states that it passed through."""
        size, random = probe_count(policy.values), Random(0)
        sample: list[tuple[float, State]] = []

        def see(states: list[State]) -> None:
            sample.extend((random.random(), state) for state in states)
            if len(sample) > 2 * size:
                sample[:] = sorted(sample)[:size]

        returns = self.returns(policy, seeds, see if size else None)
        return returns, b"".join(state for _, state in sorted(sample)[:size])

    def random_returns(self, policy: Policy, seeds: Sequence[int]) -> list[float]:
        """Those of choosing among the policy's legal actions by chance."""
        actions, random = policy.description.actions.count, Random(0)
        return self._play(
            lambda games: [any_legal(actions, game.mask, random) for game in games], policy, seeds
        )

    def _play(
        self, choose: Callable[[list[Game]], Iterable[int]], policy: Policy, seeds: Sequence[int]
    ) -> list[float]:
        read, hurried, began = policy.description.states.read, self.stop(), monotonic()
        deadline = began + (_HURRIED_SECONDS if hurried else self._seconds)
        idle = [Game(env, read) for env in self._envs]
        waiting = list(enumerate(seeds))[::-1]
        playing: dict[Game, int] = {}
        returns: dict[int, float] = {}
        steps, width, tick = 0, _SIDE_BY_SIDE, began + _TICK
        while (waiting or playing) and (hurried or not self.stop()):
            if (now := monotonic()) > tick:
                self._watch(len(returns), len(seeds), steps)
                if now > deadline:
                    break
                width, tick = 1 if now - began > steps * _SLOW_STEP else _SIDE_BY_SIDE, now + _TICK
            if waiting and len(playing) < width:
                if not idle:
                    self._envs.append(self._environment.make())
                    idle.append(Game(self._envs[-1], read))
                game, (episode, seed) = idle.pop(), waiting.pop()
                game.reset(seed)
                playing[game] = episode
                continue
            games = list(playing)[:width]
            for game, action in zip(games, choose(games), strict=True):
                _, terminated, truncated = game.step(action)
                steps += 1
                if terminated or truncated:
                    returns[playing.pop(game)] = game.score
                    idle.append(game)
                if monotonic() > now + _TICK:
                    break
        # Those that ended ahead of their turn are the short ones, and would bias the mean.
        return [returns[episode] for episode in takewhile(returns.__contains__, count())]


def summarise(returns: Sequence[float]) -> Evaluation:
    deviation = np.std(returns, ddof=1) if len(returns) > 1 else 0
    return Evaluation(float(np.mean(returns)), float(deviation), len(returns))


def surely_at_least(returns: Sequence[float], target: float) -> bool:
    """Whether the mean, less two standard errors, reaches the target."""
    summary = summarise(returns)
    return bool(summary.mean_return - 2 * summary.std_return / len(returns) ** 0.5 >= target)


def surely_better(returns: Sequence[float], others: Sequence[float]) -> bool:
    """Both are from the same seeds, in the same order. Either may have been cut short."""
    gains = [one - other for one, other in zip(returns, others, strict=False)]
    return len(gains) >= FEWEST_COMPARED and any(gains) and surely_at_least(gains, 0)


P = TypeVar("P")

QUICK_EPISODES = 8
FULL_EPISODES = 100
_CONTENDERS = 3


class Selection(Generic[P]):
    def __init__(
        self, returns: Callable[[P, Sequence[int]], list[float]], target: float, seed: int
    ) -> None:
        self._returns, self._target = returns, target
        # Training episodes have seeds below 2³¹.
        self._next_seed = 2**31 + Random(seed).getrandbits(30)
        self.contenders: list[tuple[float, P]] = []
        self.confirmed: P | None = None
        # Those of the policy that was last considered.
        self.last_returns: list[float] = []

    def fresh_seeds(self, count: int) -> range:
        """Seeds that neither training nor an earlier evaluation has used."""
        self._next_seed += count
        return range(self._next_seed - count, self._next_seed)

    def consider(self, policy: P) -> float | None:
        """A quick look and, if that reaches the target, a closer one.

        Returns the score, unless no episode ended in time.
        """
        returns = self._returns(policy, self.fresh_seeds(QUICK_EPISODES))
        if self._promising(returns, QUICK_EPISODES):
            returns = self._returns(policy, self.fresh_seeds(FULL_EPISODES // 4)) or returns
            if self._promising(returns, FULL_EPISODES // 4):
                returns += self._returns(policy, self.fresh_seeds(FULL_EPISODES - len(returns)))
                if surely_at_least(returns, self._target):
                    self.confirmed = policy
        self.last_returns = returns
        if not returns:
            return None
        self.add(fmean(returns), policy)
        return fmean(returns)

    def add(self, score: float, policy: P) -> None:
        """Only the highest few stay contenders."""
        ranked = sorted([*self.contenders, (score, policy)], key=lambda pair: pair[0])
        self.contenders = ranked[-_CONTENDERS:]

    def _promising(self, returns: list[float], episodes: int) -> bool:
        return len(returns) == episodes and fmean(returns) >= self._target

    def best(self, latest: P | None) -> P | None:
        """The latest policy has learned the most, so another must be clearly better to be kept."""
        if self.confirmed is not None:
            return self.confirmed
        policies = [] if latest is None else [latest]
        policies += [policy for _, policy in reversed(self.contenders) if policy is not latest]
        if len(policies) < 2:
            return policies[0] if policies else None
        seeds = self.fresh_seeds(FULL_EPISODES)
        best, best_returns = policies[0], self._returns(policies[0], seeds)
        for policy in policies[1:]:
            if len(best_returns) < FEWEST_COMPARED:
                break
            returns = self._returns(policy, seeds[: len(best_returns)])
            if surely_better(returns, best_returns):
                best, best_returns = policy, returns
        return best

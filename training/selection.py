"""Evaluating a run as it goes: when to stop, and which of its policies to keep."""

from collections.abc import Callable, Sequence
from random import Random
from statistics import fmean
from typing import Generic, TypeVar

from .evaluation import FEWEST_COMPARED, surely_at_least, surely_better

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
        ranked = sorted([*self.contenders, (fmean(returns), policy)], key=lambda pair: pair[0])
        self.contenders = ranked[-_CONTENDERS:]
        return fmean(returns)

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

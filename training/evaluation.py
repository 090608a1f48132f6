"""Measuring a policy by its greedy returns."""

from collections.abc import Callable, Iterable, Sequence
from random import Random

import numpy as np

from ..models.exploration import any_legal, greedy
from ..models.network import Network
from ..models.policy import Evaluation, Policy
from ..models.small_steps import probe_count
from ..models.spaces import State
from .environments import Env, Environment, Game

# Episodes played side by side, so that they share forward passes.
_SIDE_BY_SIDE = 32


class Evaluator:
    """Keeps its environments between evaluations, since some are slow to make."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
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
        if not isinstance(policy.values, Network):
            return self.returns(policy, seeds), b""
        count, random = probe_count(policy.values), Random(0)
        sample: list[tuple[float, State]] = []

        def see(states: list[State]) -> None:
            sample.extend((random.random(), state) for state in states)
            if len(sample) > 2 * count:
                sample[:] = sorted(sample)[:count]

        returns = self.returns(policy, seeds, see)
        return returns, b"".join(state for _, state in sorted(sample)[:count])

    def random_returns(self, policy: Policy, seeds: Sequence[int]) -> list[float]:
        """Those of choosing among the policy's legal actions by chance."""
        actions, random = policy.description.actions.count, Random(0)
        return self._play(
            lambda games: [any_legal(actions, game.mask, random) for game in games], policy, seeds
        )

    def _play(
        self, choose: Callable[[list[Game]], Iterable[int]], policy: Policy, seeds: Sequence[int]
    ) -> list[float]:
        while len(self._envs) < min(len(seeds), _SIDE_BY_SIDE):
            self._envs.append(self._environment.make())
        idle = [Game(env, policy.description.states.read) for env in self._envs]
        waiting = list(enumerate(seeds))[::-1]
        playing: dict[Game, int] = {}
        returns = [0.0] * len(seeds)
        while waiting or playing:
            while waiting and idle:
                game, (episode, seed) = idle.pop(), waiting.pop()
                game.reset(seed)
                playing[game] = episode
            games = list(playing)
            for game, action in zip(games, choose(games), strict=True):
                _, terminated, truncated = game.step(action)
                if terminated or truncated:
                    returns[playing.pop(game)] = game.score
                    idle.append(game)
        return returns


def summarise(returns: Sequence[float]) -> Evaluation:
    deviation = np.std(returns, ddof=1) if len(returns) > 1 else 0
    return Evaluation(float(np.mean(returns)), float(deviation), len(returns))


def surely_at_least(returns: Sequence[float], target: float) -> bool:
    """Whether the mean, less two standard errors, reaches the target."""
    summary = summarise(returns)
    return bool(summary.mean_return - 2 * summary.std_return / len(returns) ** 0.5 >= target)


def surely_better(returns: Sequence[float], others: Sequence[float]) -> bool:
    """Both are from the same seeds, in the same order."""
    gains = [one - other for one, other in zip(returns, others, strict=True)]
    return any(gains) and surely_at_least(gains, 0)

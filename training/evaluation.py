"""Measuring a policy by its greedy returns."""

from collections.abc import Sequence
from statistics import fmean, stdev

from ..models.errors import Invalid
from ..models.exploration import greedy
from ..models.policy import Evaluation, Policy
from .environments import Environment, Game, actions_of

# Episodes played side by side, so that they share forward passes.
_SIDE_BY_SIDE = 32


class Evaluator:
    """Keeps its environments between evaluations, since some are slow to make."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._envs = [environment.make()]

    def returns(self, policy: Policy, seeds: Sequence[int]) -> list[float]:
        """The return of one episode for each seed."""
        has, needs = policy.description.actions.count, actions_of(self._envs[0]).count
        if has != needs:
            raise Invalid(f"the policy has {has} actions, and {self._environment.id} has {needs}")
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
            rows = policy.values.q_values([game.state for game in games])
            for game, q_values in zip(games, rows, strict=True):
                _, terminated, truncated = game.step(greedy(q_values, game.mask))
                if terminated or truncated:
                    returns[playing.pop(game)] = game.score
                    idle.append(game)
        return returns

    def close(self) -> None:
        for env in self._envs:
            env.close()


def summarise(returns: Sequence[float]) -> Evaluation:
    return Evaluation(fmean(returns), stdev(returns) if len(returns) > 1 else 0.0, len(returns))


def surely_at_least(returns: Sequence[float], target: float) -> bool:
    """Whether the mean, less two standard errors, reaches the target."""
    summary = summarise(returns)
    return bool(summary.mean_return - 2 * summary.std_return / len(returns) ** 0.5 >= target)

"""Playing several copies of an environment to gather transitions."""

from collections.abc import Callable, Sequence
from random import Random

from ..models.exploration import choose
from ..models.spaces import State
from ..models.transitions import Transition
from .environments import Game

QValues = Callable[[Sequence[State]], list[list[float]]]


class Players:
    def __init__(self, games: Sequence[Game], random: Random) -> None:
        self.games = games
        self._random = random
        self._names = [str(number) for number in range(len(games))]
        # The returns of the episodes that have ended since the caller last emptied this.
        self.returns: list[float] = []
        for game in games:
            game.reset(random.getrandbits(31))

    def play(self, q_values: QValues, epsilon: float) -> list[Transition]:
        """One step of every game."""
        transitions = []
        rows = q_values([game.state for game in self.games])
        for game, name, row in zip(self.games, self._names, rows, strict=True):
            state, (action, _) = game.state, choose(row, game.mask, epsilon, self._random)
            reward, terminated, truncated = game.step(action)
            transitions.append(
                Transition(
                    state, action, reward, game.state, terminated, truncated, name, game.mask
                )
            )
            if terminated or truncated:
                self.returns.append(game.score)
                game.reset()
        return transitions

"""Playing several copies of an environment to gather transitions."""

from collections.abc import Callable, Sequence
from random import Random

from ..models.exploration import any_legal, choose
from ..models.spaces import Mask, State
from ..models.transitions import Transition
from .environments import Game

QValues = Callable[[Sequence[State]], list[list[float]]]


class Collector:
    def __init__(self, games: Sequence[Game], hold: int, sarsa: bool, random: Random) -> None:
        self.games = games
        # The returns of the episodes that have ended since the caller last emptied this.
        self.returns: list[float] = []
        self._random, self._hold, self._sarsa = random, hold, sarsa
        self._names = [str(number) for number in range(len(games))]
        # For each game: the random action that it is holding, and for how many more steps.
        self._held = [(0, 0)] * len(games)
        self._mean_hold = sum(self._hold_length(share / 999) for share in range(999)) / 999
        # For SARSA: each game's last transition, which waits for the action that follows it.
        self._waiting: dict[str, Transition] = {}
        for game in games:
            game.reset(random.getrandbits(31))

    def play(self, q_values: QValues, epsilon: float) -> list[Transition]:
        """One step of every game."""
        transitions, random, holds = [], self._random, self._hold > 1
        rows = q_values([game.state for game in self.games])
        for number, game in enumerate(self.games):
            state, mask, name = game.state, game.mask, self._names[number]
            if holds:
                action = self._holding(number, rows[number], mask, epsilon)
            else:
                action = choose(rows[number], mask, epsilon, random)
            reward, terminated, truncated = game.step(action)
            transitions.append(
                Transition(
                    state, action, reward, game.state, terminated, truncated, name, game.mask
                )
            )
            if terminated or truncated:
                self.returns.append(game.score)
                self._held[number] = (0, 0)
                game.reset()
        return self._with_next_actions(transitions) if self._sarsa else transitions

    def _holding(
        self, number: int, q_values: list[float], mask: Mask | None, epsilon: float
    ) -> int:
        """Like ε-greedy, but a random action is kept up, to reach states that jitter cannot."""
        action, left = self._held[number]
        if not left or (mask is not None and not mask[action]):
            # Started this often, the holds take up a share ε of all steps.
            if self._random.random() >= epsilon / (epsilon + self._mean_hold * (1 - epsilon)):
                return choose(q_values, mask, 0, self._random)
            action = any_legal(len(q_values), mask, self._random)
            left = self._hold_length(self._random.random())
        self._held[number] = (action, left - 1)
        return action

    def _hold_length(self, share: float) -> int:
        """Log-uniform, from 1 to the longest hold."""
        return int((self._hold + 1) ** share)

    def _with_next_actions(self, transitions: list[Transition]) -> list[Transition]:
        ready = []
        for name, step in zip(self._names, transitions, strict=True):
            if before := self._waiting.pop(name, None):
                before.next_action = step.action
                ready.append(before)
            if step.terminated or step.truncated:
                ready.append(step)
            else:
                self._waiting[name] = step
        return ready

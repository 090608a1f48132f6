"""Playing every side of several copies of a game, to gather transitions.

Each side has an episode of its own, which steps from one of its turns to the next. That is what a
game sends to the service, so the values mean the same when the policy learns on live.

For negamax a game is one episode, and a move leads to the state that the opponent then sees.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from ...models.errors import Invalid
from ...models.exploration import best_legal
from ...models.networks.layers import Array
from ...models.spaces import Mask, State
from ...models.transitions import Transition
from ..collector import QValues
from .games import Match
from .settings import SelfPlay


class Board:
    """One copy of the game, waiting for a move."""

    def __init__(self, match: Match, number: int) -> None:
        self.match, self.number = match, number
        # How many random moves this game starts with.
        self.opening = 0
        # Who is to move, and what that side sees.
        self.agent: Any = None
        self.state: State = None
        self.mask: Mask | None = None
        # The moves whose outcomes are not yet known, by the side whose next turn will show them.
        # Each has its state, its action, and what its side had earned before it.
        self.moved: dict[Any, tuple[State, int, float]] = {}
        # The transition that led here, which waits for the action that follows it.
        self.arrival: Transition | None = None


class SelfPlayCollector:
    def __init__(
        self,
        matches: Sequence[Match],
        read: Callable[[Any], State],
        settings: SelfPlay,
        random: Random,
    ) -> None:
        self.games = [Board(match, number) for number, match in enumerate(matches)]
        # The first side's returns, in the games that have ended since the caller last emptied this.
        self.returns: list[float] = []
        # Of the softmax that moves are drawn from.
        self.temperature = 0.0
        self._read, self._opening, self._negamax = read, settings.opening, settings.negamax
        self._random = np.random.default_rng(random.getrandbits(63))
        for board in self.games:
            self._begin(board, random.getrandbits(31))
            self._advance(board, [])

    def play(self, q_values: QValues, epsilon: float) -> list[Transition]:
        """One move on every board."""
        transitions: list[Transition] = []
        values = np.array(q_values([board.state for board in self.games]))
        for board, action in zip(self.games, self._choose(values, epsilon).tolist(), strict=True):
            if board.arrival:
                board.arrival.next_action = action
                transitions.append(board.arrival)
            self._note(board, action)
            board.match.move(action)
            self._advance(board, transitions)
        return transitions

    def _note(self, board: Board, action: int) -> None:
        move = board.state, action, board.match.returns[board.agent]
        if self._negamax:
            others = [side for side in board.match.returns if side != board.agent]
            if len(others) != 1 or board.moved:
                raise Invalid("needs two sides that always take turns: set it to false", "negamax")
            board.moved[others[0]] = move
        # A move that the opening answers at random would look better than it is.
        elif board.match.moves + 1 >= board.opening:
            board.moved[board.agent] = move

    def _choose(self, q_values: Array, epsilon: float) -> Array:
        """The best of some values plus Gumbel noise is a draw from their softmax."""
        anything = [True] * q_values.shape[1]
        illegal = np.logical_not([board.mask or anything for board in self.games])
        noise = self._random.gumbel(size=q_values.shape)
        by_chance = self._random.random(len(q_values)) < epsilon
        by_chance |= [board.match.moves < board.opening for board in self.games]
        preferences = np.where(illegal, -np.inf, q_values + self.temperature * noise)
        beaten = preferences < preferences.max(axis=1, keepdims=True)
        return best_legal(noise, illegal | (beaten & ~by_chance[:, None]))

    def _begin(self, board: Board, seed: int | None = None) -> None:
        board.match.reset(seed)
        board.opening = int(self._random.integers(self._opening + 1))
        board.moved.clear()

    def _advance(self, board: Board, ended: list[Transition]) -> None:
        """To the next move that is to be chosen. Adds the last transitions of sides that end."""
        while True:
            if (turn := board.match.next_turn()) is None:
                self.returns.append(next(iter(board.match.returns.values())))
                self._begin(board)
                continue
            state, step = None if turn.terminated else self._read(turn.observation), None
            if move := board.moved.pop(turn.agent, None):
                reward, episode = turn.reward, f"{board.number} {turn.agent}"
                if self._negamax:
                    reward, episode = -board.match.returns[turn.agent] - move[2], str(board.number)
                step = Transition(
                    *move[:2], reward, state, turn.terminated, turn.truncated, episode, turn.mask
                )
            if not turn.is_over:
                board.agent, board.state, board.mask = turn.agent, state, turn.mask
                board.arrival = step
                return
            if step:
                ended.append(step)

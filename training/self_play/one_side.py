"""One side of a game as a gymnasium environment, with an opponent on the other sides."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, fields
from random import Random
from typing import Any

import gymnasium
import numpy as np

from ...models.errors import Invalid
from ...models.exploration import any_legal, greedy
from ...models.policy import Policy
from ...models.spaces import Mask
from ..environments import Env, Environment, environment_for
from .games import Match, Turn, full_id, is_game, make_game, shared_spaces

# Chooses an action from an observation and its mask.
Player = Callable[[Any, Mask | None, Random], int]

_OPENING_TRIES = 100


def greedy_player(policy: Policy) -> Player:
    read, q_values = policy.description.states.read, policy.values.q_values
    return lambda observation, mask, _: greedy(q_values([read(observation)])[0], mask)


def random_player(actions: int) -> Player:
    return lambda _, mask, random: any_legal(actions, mask, random)


@dataclass(frozen=True)
class GameEnvironment(Environment):
    """Its id is a PettingZoo game's. Consecutive seeds play one opening from each side."""

    # None plays at random.
    opponent: Player | None = None
    # How many random moves each game starts with.
    opening: int = 0
    # Whether a game's only reward is 1 for a win, 0 for a draw and −1 for a loss.
    results_only: bool = False

    def match(self) -> Match:
        env = make_game(self.id, self.options)
        shared_spaces(env)
        return Match(env, self.action_places)

    def make(self) -> Env:
        if self.frames != 1:
            raise Invalid(
                "a game's observations are not stacked: put the history in them", "frames"
            )
        return _OneSide(self)


def game_if_any(environment: Environment) -> Environment:
    """The same environment, as a game if its id is one."""
    if not is_game(environment.id):
        return environment
    return GameEnvironment(
        **{one.name: getattr(environment, one.name) for one in fields(Environment)}
    )


def environment_or_game_for(wanted: str | None, *of_the_policy: Any) -> Environment:
    """As `environment_for`, where either id may be a game's."""
    return game_if_any(environment_for(wanted and full_id(wanted), *of_the_policy))


class _OneSide(gymnasium.Env[Any, Any]):
    def __init__(self, game: GameEnvironment) -> None:
        self._game, self._match = game, game.match()
        env = self._match.env
        self.observation_space, self.action_space = shared_spaces(env)
        if isinstance(self.action_space, gymnasium.spaces.Discrete):
            actions = int(self.action_space.n)
            self.action_space = gymnasium.spaces.Discrete(actions)
            self._by_chance = random_player(actions)
        if names := getattr(env.unwrapped, "action_names", None):
            self.action_names = [names[at] for at in game.action_places or range(len(names))]
        self.sides = list(env.possible_agents)
        self._next_seed = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seed = self._next_seed if seed is None else seed
        opening, side = divmod(seed, len(self.sides))
        self._next_seed, self._side, self._random = seed + 1, self.sides[side], Random(opening)
        for _ in range(_OPENING_TRIES):
            self._match.reset(self._random.getrandbits(31))
            self._paid, self._observation = 0.0, deepcopy(self._match.observe(self._side)[0])
            self._turn = turn = self._play_until_own_turn()
            if not turn.is_over:
                self._observation = turn.observation
                return turn.observation, _info(turn)
            # An opponent that ends the game at once has still won or lost it, at the first step.
            if self._game.results_only and self._match.moves > self._game.opening:
                return self._observation, {}
        raise Invalid(
            f"games end before {self._side} has a move of its own, after an opening of "
            f"{self._game.opening} random moves: shorten it",
            "opening",
        )

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._turn.is_over:
            self._match.move(action)
            self._turn = self._play_until_own_turn()
        if not (turn := self._turn).terminated:
            self._observation = turn.observation
        earned = self._earned(turn.is_over)
        reward, self._paid = earned - self._paid, earned
        return self._observation, reward, turn.terminated, turn.truncated, _info(turn)

    def _earned(self, over: bool) -> float:
        """A side wins by earning more than any other."""
        own = self._match.returns[self._side]
        if not self._game.results_only:
            return own
        others = [total for side, total in self._match.returns.items() if side != self._side]
        return float(np.sign(own - max(others, default=0))) if over else 0.0

    def _play_until_own_turn(self) -> Turn:
        """If its own game is over, the others play theirs out."""
        match, opponent, last = self._match, self._game.opponent or self._by_chance, None
        while turn := match.next_turn():
            own, opening = turn.agent == self._side, match.moves < self._game.opening
            if turn.is_over:
                last = turn if own else last
            elif own and not opening:
                return turn
            else:
                player = self._by_chance if opening else opponent
                match.move(player(turn.observation, turn.mask, self._random))
        if last is None:
            raise Invalid(
                f"{self._side} left the game's agents without a termination or truncation"
            )
        return last


def _info(turn: Turn) -> dict[str, Any]:
    return {} if turn.mask is None else {"action_mask": turn.mask}

"""What a few random games show about a game's rules."""

from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from ...models.errors import Invalid
from ...models.exploration import any_legal
from ...models.networks.layers import Array
from ..spaces import actions_of, network_states
from .games import Match, Turn
from .one_side import GameEnvironment

_LONGEST_OPENING, _GAMES = 4, 20
# Random games are watched until they have had so many moves.
_WATCHED_MOVES = 500


def _random_game(match: Match, actions: int, seed: int) -> Iterator[Turn]:
    """Each turn that is to be played, before it is."""
    random = Random(seed)
    match.reset(seed)
    while turn := match.next_turn():
        if not turn.is_over:
            yield turn
            match.move(any_legal(actions, turn.mask, random))


def usual_opening(game: GameEnvironment) -> int:
    """A quarter of a random game, up to four moves: more would decide a short game by luck."""
    actions, match, moves = actions_of(game.make()).count, game.match(), 0
    for seed in range(_GAMES):
        for _ in zip(range(8 * _LONGEST_OPENING), _random_game(match, actions, seed), strict=False):
            moves += 1
    if not moves:
        raise Invalid(f"nobody gets a move in {game.id}: its reset() must set `agents`")
    return min(moves // (4 * _GAMES), _LONGEST_OPENING)


def suits_negamax(game: GameEnvironment) -> bool:
    """Whether two sides take turns, one's gain is the other's loss, and nothing is hidden."""
    env, match = game.make(), game.match()
    actions, states, sides = actions_of(env).count, network_states(env), match.env.possible_agents
    if len(sides) != 2:
        return False
    views: dict[Any, list[bytes]] = {side: [] for side in sides}
    first = views[sides[0]]
    for seed in range(_WATCHED_MOVES):
        mover = None
        for turn in _random_game(match, actions, seed):
            if turn.agent == mover:
                return False
            mover = turn.agent
            for side in sides:
                views[side].append(states.read(match.observe(side)[0]))
        if sum(match.returns.values()):
            return False
        if len(first) >= _WATCHED_MOVES:
            break
    # Where the sides choose at once, every other move shows nothing.
    unseen = sum(map(bytes.__eq__, first, first[1:]))
    one, other = (_facts(states.stack(view)) for view in views.values())
    return unseen < len(first) / 4 and one == other


def _facts(views: Array) -> set[bytes]:
    """How each number that varies tells the positions apart, wherever and however it is written."""
    facts = set()
    for column in views.T:
        values, first_seen, kinds = np.unique(column, return_index=True, return_inverse=True)
        if len(values) > 1:
            facts.add(first_seen[kinds].tobytes())
    return facts

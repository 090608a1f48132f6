"""Putting a log's transitions back together into the games that they came from."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence

from ..models.errors import Invalid
from ..models.transitions import Transition


def games_in(steps: Sequence[Transition]) -> list[list[int]]:
    """The rows of each game, ended or not, in the order in which they began.

    A step follows the one of its episode that led to its state, so games may be interleaved.
    """
    games: list[list[int]] = []
    waiting: dict[Hashable, deque[list[int]]] = defaultdict(deque)
    for row, step in enumerate(steps):
        if those := waiting.get(place := (step.sender, step.episode, step.state)):
            game = those.popleft()
            if not those:
                del waiting[place]
        else:
            games.append(game := [])
        game.append(row)
        if not (step.terminated or step.truncated):
            waiting[step.sender, step.episode, step.next_state].append(game)
    ended = sum(has_ended(steps, game) for game in games)
    if 2 * ended < len(games):
        raise Invalid(
            f"only {ended:,} of its {len(games):,} games can be followed to an end: each game's "
            "rows must be in order, with none missing, and the last terminated or truncated"
        )
    return games


def has_ended(steps: Sequence[Transition], game: list[int]) -> bool:
    return steps[game[-1]].terminated or steps[game[-1]].truncated

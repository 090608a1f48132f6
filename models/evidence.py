"""Which episodes speak for a policy: whole ones, in which it chose the actions.

They are handed on in the order that they began. In the order that they end, short episodes would
come first, and a few early failures among a thousand players would look like a collapse.
"""

from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from .episodes import MOST_OPEN
from .spaces import Mask
from .transitions import Transition


class Episode(msgspec.Struct, gc=False):
    name: str | None
    # When its first transition was logged, and whether a trial's challenger is playing it.
    began: float
    challenger: bool
    score: float = 0.0
    steps: int = 0
    # Steps whose action was not the one that the policy would have chosen.
    deviations: int = 0
    whole: bool = True
    ended: bool = False
    heard_at: int = 0
    # Its hash, since a state may be large.
    next_state: int = 0
    next_mask: Mask | None = None


# Whether the action of the transition at an index is greedy, under a mask, for the episode's side.
IsGreedy = Callable[[int, Mask | None, bool], bool]


class Evidence:
    def __init__(self) -> None:
        self._open: dict[str | None, Episode] = {}
        self._in_order: deque[Episode] = deque()
        self._heard = 0

    def add(
        self,
        transitions: Sequence[Transition],
        times: Sequence[float],
        is_challenger: Callable[[str | None], bool],
        is_greedy: IsGreedy,
    ) -> list[Episode]:
        """The whole episodes that can now be counted."""
        for index, step in enumerate(transitions):
            episode = self._open.get(step.episode)
            if episode is None:
                episode = Episode(step.episode, times[index], is_challenger(step.episode))
                self._open[step.episode] = episode
                self._in_order.append(episode)
            elif hash(step.state) != episode.next_state:
                episode.whole = False  # steps are missing, or several players share the name
            # The first state's mask is never reported.
            if episode.steps or step.next_mask is None:
                episode.deviations += not is_greedy(index, episode.next_mask, episode.challenger)
            self._heard += 1
            episode.score, episode.steps = episode.score + step.reward, episode.steps + 1
            episode.next_state, episode.next_mask = hash(step.next_state), step.next_mask
            episode.heard_at, episode.ended = self._heard, step.terminated or step.truncated
            if episode.ended:
                del self._open[step.episode]
        return self._countable()

    def _countable(self) -> list[Episode]:
        counted, queue = [], self._in_order
        while queue:
            first = queue[0]
            silent = self._heard - first.heard_at > 2000 + 20 * len(self._open)
            if not (first.ended or silent or len(queue) > MOST_OPEN // 5):
                break
            queue.popleft()
            if first.ended and first.whole:
                counted.append(first)
            first.whole = False  # if it goes on after all, its turn has passed
        if len(self._open) > MOST_OPEN // 2:
            self._open = {name: one for name, one in self._open.items() if one.whole}
        return counted

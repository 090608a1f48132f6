"""Which episodes speak for a policy: whole ones, in which it chose the actions.

They are handed on in the order that they began. In the order that they end, short episodes would
come first, and a few early failures among a thousand players would look like a collapse.

In a short game, random play now and then chooses just as the policy would. So an episode is also
judged by how far that sender's other episodes stray.
"""

from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from ..spaces import Mask
from ..transitions import Transition
from .returns import MOST_OPEN

# Chance cannot match a policy for this many steps.
_LONG_GAME = 15
# The share of a sender's counts that is left after each further episode.
_DECAY = 0.98


class DeviationRate(msgspec.Struct, gc=False):
    """A sender's recent episodes, the steps that could be checked, and the deviations in those."""

    episodes: float = 0.0
    steps: float = 0.0
    deviations: float = 0.0

    def add(self, steps: int, deviations: int) -> None:
        self.episodes = _DECAY * self.episodes + 1
        self.steps = _DECAY * self.steps + steps
        self.deviations = _DECAY * self.deviations + deviations

    def strays(self) -> float:
        """The share of its actions that deviate; 0 where a single episode says enough."""
        return self.deviations / self.steps if 0 < self.steps < _LONG_GAME * self.episodes else 0.0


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
    checked: int = 0
    sender_rate: DeviationRate = msgspec.field(default_factory=DeviationRate)


# Whether the action of the transition at an index is greedy, under a mask, for the episode's side.
IsGreedy = Callable[[int, Mask | None, bool], bool]


class OnPolicyFilter:
    def __init__(self, under_way: Sequence[Transition] = ()) -> None:
        """`under_way`: the latest transitions, whose episodes it has not seen begin."""
        self._open: dict[tuple[str, str | None], Episode] = {}
        self._in_order: deque[Episode] = deque()
        self._heard = 0
        self._rates: dict[tuple[str, bool], DeviationRate] = {}
        self.add(under_way, [0.0] * len(under_way), lambda _: False, lambda *_: False)
        self._rates.clear()

    def add(
        self,
        transitions: Sequence[Transition],
        times: Sequence[float],
        is_challenger: Callable[[Transition], bool],
        is_greedy: IsGreedy,
    ) -> list[Episode]:
        """The whole episodes that can now be counted."""
        for index, step in enumerate(transitions):
            episode = self._open.get(key := (step.sender, step.episode))
            if episode is None:
                episode = Episode(step.episode, times[index], is_challenger(step))
                # A client names the version only for an action that the service chose.
                source = (step.sender, step.version is None)
                episode.sender_rate = self._rates.setdefault(source, episode.sender_rate)
                self._open[key] = episode
                self._in_order.append(episode)
            elif hash(step.state) != episode.next_state:
                episode.whole = False  # steps are missing, or several players share the name
            # The first state's mask is never reported.
            if episode.steps or step.next_mask is None:
                episode.checked += 1
                episode.deviations += not is_greedy(index, episode.next_mask, episode.challenger)
            self._heard += 1
            episode.score, episode.steps = episode.score + step.reward, episode.steps + 1
            episode.next_state, episode.next_mask = hash(step.next_state), step.next_mask
            episode.heard_at, episode.ended = self._heard, step.terminated or step.truncated
            if episode.ended:
                episode.sender_rate.add(episode.checked, episode.deviations)
                del self._open[key]
        if len(self._rates) > MOST_OPEN:
            self._rates.clear()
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

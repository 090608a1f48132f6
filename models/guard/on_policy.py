"""Which episodes speak for a policy: whole ones, in which it chose the actions.

A sender's are handed on in the order that they began. In the order that they end, short episodes
would come first, and a few early failures among a backend's players would look like a collapse.

In a short game, random play now and then chooses just as the policy would. So an episode is also
judged by how far that sender's other episodes stray.
"""

from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from ..spaces import Mask
from ..transitions import Transition
from .returns import magnitude

# Chance cannot match a policy for this many steps.
_LONG_GAME = 15
# The share of a sender's counts that is left after each further episode.
_DECAY = 0.98
# The share of actions that may differ from the policy's own, beyond its exploration. The policy
# itself may move between choosing an action and hearing of it.
_STRAY = 0.15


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
    # It fell silent, and later ones were counted before it.
    passed_over: bool = False
    heard_at: int = 0
    # Its hash, since a state may be large.
    next_state: int = 0
    next_mask: Mask | None = None
    checked: int = 0
    sender_rate: DeviationRate = msgspec.field(default_factory=DeviationRate)
    # For each magnitude, the sum of its rewards' sizes.
    rewards: dict[float, float] = {}
    # It was cut short, and not by the game's time limit.
    quit: bool = False

    def is_own(self, exploring: float) -> bool:
        """Whether the policy, and not chance or a person, played it."""
        strays = max(self.deviations / self.steps, self.sender_rate.strays())
        return strays <= 1.5 * exploring + _STRAY


# Whether the action of the transition at an index is greedy, under a mask, for the episode's side.
IsGreedy = Callable[[int, Mask | None, bool], bool]


class OnPolicyFilter:
    """For one sender."""

    def __init__(self) -> None:
        self._open: dict[str | None, Episode] = {}
        self._in_order: deque[Episode] = deque()
        self._heard = 0
        self._rates = {by_service: DeviationRate() for by_service in (False, True)}
        # The steps of its two longest episodes that were cut short.
        self._longest = [0, 0]

    def miss(self, transitions: Sequence[Transition]) -> None:
        """The episodes that these leave unfinished will not be whole."""
        for name, step in {step.episode: step for step in transitions}.items():
            if episode := self._open.pop(name, None):
                episode.whole, episode.ended = False, True
            if not (step.terminated or step.truncated):
                self._open[name] = Episode(name, 0, False, whole=False, heard_at=self._heard)

    def add(
        self,
        transitions: Sequence[Transition],
        began: float,
        is_challenger: Callable[[Transition], bool | None],
        is_greedy: IsGreedy,
        most_open: int,
    ) -> list[Episode]:
        """The whole episodes that can now be counted. Those that begin here get that time.

        `is_challenger` gives None for a step that neither side chose.
        """
        for index, step in enumerate(transitions):
            episode = self._open.get(step.episode)
            if episode is None:
                side = is_challenger(step)
                episode = Episode(step.episode, began, bool(side), whole=side is not None)
                self._open[step.episode] = episode
                # A client names the version only for an action that the service chose.
                episode.sender_rate = self._rates[step.version is not None]
                self._in_order.append(episode)
            elif hash(step.state) != episode.next_state or step.skill is not None:
                # Steps are missing, several players share the name, or the game was made easier.
                episode.whole = False
            # The first state's mask is never reported.
            if episode.steps or step.next_mask is None:
                episode.checked += 1
                episode.deviations += not is_greedy(index, episode.next_mask, episode.challenger)
            if kind := magnitude(step.reward):
                episode.rewards[kind] = episode.rewards.get(kind, 0) + abs(step.reward)
            self._heard += 1
            episode.score, episode.steps = episode.score + step.reward, episode.steps + 1
            episode.next_state, episode.next_mask = hash(step.next_state), step.next_mask
            episode.heard_at, episode.ended = self._heard, step.terminated or step.truncated
            if episode.ended:
                episode.quit = not (step.terminated or self._ran_out_of_time(episode))
                if step.skill is None:
                    episode.sender_rate.add(episode.checked, episode.deviations)
                del self._open[step.episode]
                if episode.passed_over:
                    self._in_order.append(episode)
        if len(self._open) > most_open:
            self._open = dict(list(self._open.items())[-most_open // 2 :])
        return self._countable(most_open)

    def _ran_out_of_time(self, episode: Episode) -> bool:
        """A time limit cuts episodes at one length, which none that was given up exceeds."""
        self._longest = sorted([*self._longest, episode.steps])[1:]
        return min(episode.steps, self._longest[0]) >= max(0.9 * self._longest[1], _LONG_GAME)

    def _countable(self, most_open: int) -> list[Episode]:
        counted, queue = [], self._in_order
        while queue:
            first, playing = queue[0], len(self._open)
            silent = self._heard - first.heard_at > 20 + 20 * playing
            if not (first.ended or silent or len(queue) > min(100 + 20 * playing, most_open)):
                break
            queue.popleft()
            if first.ended and first.whole:
                counted.append(first)
            first.passed_over = True
        return counted

"""Evidence by sender. Each has one vote, from its own episodes, however many those are."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from statistics import median

from msgspec import Struct, field

from .on_policy import Episode, OnPolicyFilter
from .returns import Returns
from .senders import Sample, upper_third

# How many episodes a sender's record keeps, and how many of all senders' a window has at least.
KEPT, FEWEST = 100, 10
_WINDOWS = (1, 2, 3, 5, 10, 20, 40, KEPT)
# A sender that has sent so many transitions with no episode that counts is not waited for.
_ABSTAINS = 2000


class Juror(Struct):
    episodes: OnPolicyFilter = field(default_factory=OnPolicyFilter)
    # How many of its transitions have been followed.
    sent: int = 0
    # The latest of the served values' own episodes.
    played: deque[Episode] = field(default_factory=lambda: deque(maxlen=KEPT))
    # Of its latest episodes with rewards: whether those were unlike the game's usual ones.
    strange: deque[bool] = field(default_factory=lambda: deque(maxlen=FEWEST // 2))
    new_rewards: set[float] = field(default_factory=set)
    # How many such episodes it has had, and the steps of its present run of unlike ones.
    rewarded: int = 0
    strange_steps: int = 0
    # The sides of the current trial.
    challenger: Returns = Returns()
    incumbent: Returns = Returns()
    # Whether it has used what the policy gained when it last grew.
    newest_build: bool = False

    def scores(self) -> list[float]:
        return [episode.score for episode in self.played]

    def names_episodes(self) -> bool:
        return bool(self.played and self.played[-1].name)


class Jury(Sample[Juror]):
    # How many votes a decision needs, however few senders there are.
    quorum = 1

    @property
    def majority(self) -> int:
        """Of the senders that can be expected to vote; and a third of all, at least."""
        able = sum(bool(one.played or one.strange) or one.sent < _ABSTAINS for one in self.values())
        return max(self.quorum, able // 2 + 1, math.ceil(len(self) / 3))

    def of_the_newest_build(self) -> "Jury":
        """Those senders, if they are enough to decide; or else all."""
        newest = Jury()
        newest.update({name: juror for name, juror in self.items() if juror.newest_build})
        newest.quorum = self.quorum
        return newest if self.quorum <= len(newest) < len(self) else self

    def each(self, episodes: int) -> int:
        """What each of a majority must have played, to have so many between them."""
        return math.ceil(episodes / self.majority)

    def agree(self, vote: Callable[[Juror], bool]) -> bool:
        return sum(map(vote, self.values())) >= self.majority

    def margin(self, errors: float) -> float:
        """The standard errors that each vote needs, where a lone one would need so many.

        It counts on only half of a majority being honest, and never falls below 1: however skewed
        returns are, no more than half of the senders are that far off by luck.
        """
        return max(1.0, errors / math.sqrt(max(1, self.majority / 2)))

    def windows(self) -> list[int]:
        fewest = self.each(FEWEST)
        return [size for size in _WINDOWS if size >= fewest]

    def usual(self, scores: Iterable[list[float]], place: float = 0.5) -> Returns | None:
        """What the sender at that place earns, from worst to best; None with too few to tell."""
        each = [Returns.of(sample) for sample in scores if sample]
        return _middle(each, place) if len(each) >= self.majority else None

    def sides(self) -> tuple[Returns, Returns]:
        """What the usual sender has earned with a trial's challenger, and with its incumbent."""
        new = _middle([juror.challenger for juror in self.values()])
        return new, _middle([juror.incumbent for juror in self.values()])

    def forget_scores(self, rewards_too: bool = False) -> None:
        for juror in self.values():
            juror.played.clear()
            juror.sent = 0
            if rewards_too:
                juror.strange.clear()
                juror.rewarded = juror.strange_steps = 0


def _middle(each: list[Returns], place: float = 0.5) -> Returns:
    """As if every sender had played like the one at that place, from worst to best."""
    if not (each := sorted((one for one in each if one.count), key=lambda one: one.mean)):
        return Returns()
    episodes = int(median(one.count for one in each))
    deviation = upper_third(one.deviation for one in each)
    if episodes < FEWEST // 2:  # too few to have a spread of their own
        deviation = max(deviation, Returns.of([one.mean for one in each]).deviation)
    count = episodes * len(each)
    return Returns(count, each[int(place * len(each))].mean, deviation**2 * (count - 1))

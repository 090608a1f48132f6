"""Following the senders' episodes, and giving each juror those that speak for the policy."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache

from ...models.exploration import greedy
from ...models.guard.jury import Juror, Jury
from ...models.guard.on_policy import Episode, IsGreedy
from ...models.guard.returns import Returns, scoped
from ...models.guard.rule import GuardState
from ...models.guard.trials import Trial
from ...models.policy import Policy
from ...models.spaces import Mask
from ...models.spaces.builds import Builds
from ...models.transitions import Transition

# How many transitions of one batch are followed. In a larger one, senders take turns this long.
_FOLLOWED, _TURN = 1200, 5000
# Unfinished episodes, of all jurors together.
_MOST_OPEN = 100_000
_DOWNLOAD_SECONDS = 5
# Of a sender's transitions in a batch, to tell its build by.
_SAMPLED = 4


class Evidence:
    """It is not stored: after a restart, the senders vote anew."""

    def __init__(
        self, served: Policy, builds: Builds, under_way: Mapping[str, list[Transition]]
    ) -> None:
        self.jury, self._builds = Jury(), builds
        self.challenger: Policy | None = None
        # Transitions still come in from what was served a moment ago.
        self._lately_served = deque([served], maxlen=4)
        self._news = 0
        for sender in self.jury.admit(under_way, time.time()):
            self.jury[sender] = Juror()
            self.jury[sender].episodes.miss(under_way[sender])

    def served(self, policy: Policy) -> None:
        if policy.values is not self._lately_served[-1].values:
            self._lately_served.append(policy)

    def start_over(self, policy: Policy) -> None:
        self._lately_served = deque([policy], maxlen=4)
        self.jury.forget_scores(rewards_too=True)

    def begin_trial(self, challenger: Policy) -> None:
        self.challenger = challenger
        for juror in self.jury.values():
            juror.challenger = juror.incumbent = Returns()

    def has_news(self) -> bool:
        """Whether enough episodes have been counted, since it last had, to ask the jury again."""
        if ready := self._news > len(self.jury) // 8:
            self._news = 0
        return ready

    def hear(
        self,
        groups: Mapping[str, list[Transition]],
        began: float,
        version: int,
        held: GuardState,
        trial: Trial | None,
        exploring: float,
    ) -> None:
        """`exploring` is the share of actions that the policy's own exploring makes not greedy."""
        jury = self.jury
        for sender in jury.admit(groups, time.time()):
            jury[sender] = Juror()

        def is_challenger(step: Transition) -> bool | None:
            """A client that acts from its own copy chooses the side, and its copy may be old."""
            if step.skill is not None:
                return None
            if step.version is not None:
                sides = {version: False, trial.version if trial else 0: True}
                return sides.get(step.version)
            return bool(trial and step.episode and trial.takes(scoped(step.sender, step.episode)))

        room, most_open = _FOLLOWED, _MOST_OPEN // (len(jury) or 1)
        for sender in sorted(groups.keys() & jury.keys(), key=lambda one: jury[one].sent // _TURN):
            juror, own = jury[sender], groups[sender]
            if self._builds.generation and not juror.newest_build:
                juror.newest_build = any(map(self._builds.shows_newest, own[-_SAMPLED:]))
            first = max(0, len(own) - _FOLLOWED) if room > 0 else len(own)
            juror.episodes.miss(own[max(0, first - _FOLLOWED) : first])
            own = own[first:]
            juror.sent, room, is_greedy = (
                juror.sent + len(own),
                room - len(own),
                self._judge_of(own),
            )
            for episode in juror.episodes.add(own, began, is_challenger, is_greedy, most_open):
                if episode.is_own(exploring):
                    self._news += 1
                    if held.count(juror, episode) and trial:
                        _score(trial, juror, episode)

    def _judge_of(self, transitions: Sequence[Transition]) -> IsGreedy:
        served = list(reversed(self._lately_served))
        players = [*served, self.challenger or served[0]]

        @cache
        def q_values(player: int) -> list[list[float]]:
            return players[player].values.q_values([step.state for step in transitions])

        def is_greedy(index: int, mask: Mask | None, challenger: bool) -> bool:
            action = transitions[index].action
            for player in [len(served)] if challenger else range(len(served)):
                row = q_values(player)[index]
                if row[action] == (row[greedy(row, mask)] if mask and any(mask) else max(row)):
                    return True
            return False

        return is_greedy


def _score(trial: Trial, juror: Juror, episode: Episode) -> None:
    if episode.began <= trial.began or episode.name is None:
        return
    # A local client plays only the incumbent until it has downloaded the challenger.
    waited = juror.challenger.count or episode.began > trial.began + _DOWNLOAD_SECONDS
    if not (episode.challenger or waited):
        return
    for sides in (trial, juror):
        if episode.challenger:
            sides.challenger = sides.challenger.plus([episode.score])
        else:
            sides.incumbent = sides.incumbent.plus([episode.score])

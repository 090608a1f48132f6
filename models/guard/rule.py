"""When every update is served, and when a proven version. It is on docs/online-learning.md.

It sees only the policy's own episodes, and decides only what a majority of the senders see.
"""

import math
from collections.abc import Callable, Iterable
from typing import Literal

import msgspec

from ..hyperparameters import MOST_QUORUM, Learning
from .jury import FEWEST, KEPT, Juror, Jury
from .on_policy import Episode
from .returns import Returns, magnitude
from .senders import is_player

# In transitions: how long returns must have stopped rising, how long a first rise is waited for,
# and how long a dip is at least.
_PLATEAU, _PATIENCE, _DIP = 40_000, 80_000, 3_000
# In transitions, between trials. It grows with each trial that the candidate loses.
_FIRST_GAP, _LONGEST_GAP = 2_000, 200_000
# The share of their returns that lost trials may cost the players.
_TRIAL_COST = 0.03
# The share of a proven version's actions that may differ from its own, beyond its exploration.
_STRAY = 0.01
# The episodes that show what a game's rewards are like, where no file says.
_REWARD_EPISODES = 30
# The origins of versions that owe nothing to the earlier ones.
FROM_FILES = ("uploaded", "loaded")

Decision = Literal[
    "rewards changed", "rewards restored", "fallen", "trial", "best", "settled", "no better"
]
Mode = Literal["every update", "small steps", "proven version"]


class GuardState(msgspec.Struct):
    # A blank policy has none.
    proven: int | None = None
    everything: bool = False
    why: str = ""
    # Only episodes that began after this time count.
    began: float = 0.0
    # What the proven version earns or, with everything served, the best so far.
    baseline: Returns = Returns()
    # The baseline comes from live play, and there has been little of that.
    measuring: bool = False
    # The version was taken from a moving candidate, and has yet to earn its baseline itself.
    on_probation: bool = False
    trial_gap: int = _FIRST_GAP
    next_trial: int = 0
    # With everything served: what was earned at first, the version that earned the best, and after
    # how many transitions that began and last rose by much.
    start: Returns = Returns()
    best: int | None = None
    start_at: int = 0
    baseline_at: int = 0
    # A developer's table has settled, and will be proven once anyone else plays.
    settled: bool = False
    # The magnitudes of the game's rewards, and whether enough episodes have shown them.
    rewards: set[float] = set()
    knows_rewards: bool = False
    rewards_changed: bool = False
    # New ones that the proven version has yet to meet. If it does not, other play had found them.
    suspected: set[float] = set()
    # The first few that were heard, whether it began blank, and how many can vote now.
    senders: list[str] = []
    blank: bool = False
    voters: int = 0

    def quorum(self, asked: int) -> int:
        """Developers, and the first players of a blank policy, need only agree with each other."""
        own = self.blank or not any(map(is_player, self.senders))
        return min(asked, len(self.senders) or 1) if own else asked

    def mode(self, learning: Learning, tabular: bool) -> Mode:
        """Where one sender is believed, a table has no need of small steps."""
        if self.everything or learning.publish == "always":
            return "every update"
        if self.rewards_changed or self.quorum(learning.quorum) > 1:
            return "proven version"
        return "every update" if tabular else "small steps"

    def follow(self, old: "GuardState", earned: Returns | None, origin: str, now: float) -> None:
        """Takes over what is true of the game and its players, whichever version is served."""
        # After a developer's upload or rollback, that developer is alone again.
        self.senders = old.senders if any(map(is_player, old.senders)) else []
        self.blank |= old.blank and origin not in FROM_FILES
        if old.proven and old.knows_rewards and origin not in FROM_FILES:
            self.rewards, self.knows_rewards = old.rewards, True
        if earned:
            self.baseline, self.measuring = earned, False
        self.began = now

    def meet(self, senders: Iterable[str]) -> None:
        if len(self.senders) < MOST_QUORUM:
            self.senders = list(dict.fromkeys([*self.senders, *senders]))[:MOST_QUORUM]

    def count(self, juror: Juror, episode: Episode) -> bool:
        """Takes one of the policy's own episodes. Returns whether its score can be compared."""
        if self.proven is None or not self.knows_rewards:
            self.rewards |= episode.rewards.keys()
        new = episode.rewards.keys() - self.rewards
        strange = 2 * sum(episode.rewards[kind] for kind in new) > sum(episode.rewards.values())
        # A lone ending is as likely to be a test or a fragment as a whole game.
        if episode.rewards and episode.steps > 1 and episode.began > self.began:
            juror.strange.append(strange)
            juror.rewarded += 1
            juror.strange_steps = (juror.strange_steps + episode.steps) * strange
            if strange:
                juror.new_rewards = new
                return False
        if not (episode.challenger or episode.quit) and episode.began > self.began:
            juror.played.append(episode)
        return not episode.quit

    def decide(
        self, jury: Jury, seen: int, exploring: float, knows: bool = False
    ) -> Decision | None:
        """After `seen` transitions. `exploring` is the share of actions that are not greedy.

        With `knows`, the learner stops exploring only once it has nothing left to find.
        """
        self.voters = sum(bool(juror.played) for juror in jury.values())
        enough = jury.each(_REWARD_EPISODES)
        self.knows_rewards |= jury.agree(lambda juror: juror.rewarded >= enough)
        size = max(2, jury.each(FEWEST // 2))
        if jury.agree(lambda juror: list(juror.strange)[-size:] == [True] * size):
            if not self.rewards_changed:
                return "rewards changed"
            self.suspected = set()
        elif self.rewards_changed:
            usual = jury.agree(lambda juror: list(juror.strange)[-size:] == [False] * size)
            return "rewards restored" if usual else None
        if self.rewards_changed or self.voters < jury.majority:
            return None
        if self.everything:
            return self._rising(jury, seen, knows and exploring < _STRAY)
        return self._steady(jury, seen, exploring)

    def serve_everything(self, earned: Returns, why: str, now: float, seen: int) -> None:
        self.start = self.baseline = earned
        self.best, self.start_at, self.baseline_at = self.proven, seen, seen
        self.everything, self.why, self.began = True, why, now

    def protect(self, version: int, baseline: Returns, why: str, now: float, seen: int) -> None:
        self.proven, self.best, self.trial_gap = version, None, _FIRST_GAP
        self.everything = self.on_probation = self.settled = False
        self.baseline, self.measuring = baseline, not baseline.count
        self.why, self.began, self.next_trial = why, now, seen + self.trial_gap

    def measure_again(self, now: float) -> None:
        """Returns from here on cannot be compared with earlier ones."""
        self.baseline = self.start = Returns()
        self.measuring, self.began = True, now

    def hold_rewards(self, jury: Jury) -> None:
        self.suspected = {kind for juror in jury.values() for kind in juror.new_rewards}
        self.rewards_changed = True
        jury.forget_scores(rewards_too=True)

    def restore_rewards(self) -> None:
        self.rewards, self.suspected = self.rewards | self.suspected, set()
        self.rewards_changed, self.why = False, "the game's rewards are as they were"

    def accept_rewards(self, now: float, seen: int) -> None:
        self.rewards, self.knows_rewards, self.rewards_changed = set(), False, False
        self.serve_everything(Returns(), "it is learning the game's new rewards", now, seen)

    def try_again_soon(self, seen: int) -> None:
        """For when the candidate has something new to show."""
        self.trial_gap, self.next_trial = _FIRST_GAP, min(self.next_trial, seen + _FIRST_GAP)

    def lost_trial(self, jury: Jury, seen: int) -> None:
        """The more it cost, the longer until the next."""
        costs = [0.0]
        for juror in jury.values():
            new, old = juror.challenger, juror.incumbent
            if new.count and old.count and juror.played:
                lost = new.count * (old.mean - new.mean) / (abs(old.mean) + old.deviation or 1)
                costs.append(lost * juror.played[-1].steps)
        cost = sorted(costs)[len(costs) // 2] * len(costs) / _TRIAL_COST
        self.trial_gap = int(min(max(self.trial_gap * 1.5, cost), _LONGEST_GAP))
        self.next_trial = seen + self.trial_gap

    def _steady(self, jury: Jury, seen: int, exploring: float) -> Decision | None:
        def whole_games(juror: Juror) -> list[float]:
            """Exploring that the baseline did not have lowers returns by itself."""
            games = [episode for episode in juror.played if episode.steps > 1]
            strays, steps = sum(one.deviations for one in games), sum(one.steps for one in games)
            own = strays <= (1.5 * exploring + _STRAY) * steps
            return [one.score for one in games] if own else []

        fewest = jury.each(FEWEST)
        if self.measuring:
            # The latest stay out, since they may begin a fall; and so do the strongest senders.
            earlier = (
                one[: max(fewest, len(one) - fewest)] for one in map(whole_games, jury.values())
            )
            self.baseline = (
                jury.usual((one for one in earlier if len(one) >= fewest), 1 / 3) or Returns()
            )
            self.measuring = self.baseline.count < max(KEPT - FEWEST, FEWEST * self.voters)
        errors, share = (2, 0.05) if self.on_probation else (5, 0.1)
        if _below(jury, whole_games, self.baseline, errors, share * abs(self.baseline.mean)):
            return "fallen"
        if jury.agree(lambda juror: len(juror.played) >= 2 * fewest):
            self.on_probation = False
        ready = jury.agree(lambda juror: len(juror.played) >= fewest) and not self.on_probation
        return "trial" if ready and seen >= self.next_trial else None

    def _rising(self, jury: Jury, seen: int, explored: bool) -> Decision | None:
        levels = [level for size in jury.windows() if (level := latest_returns(jury, size))]
        if not levels:
            return None
        if not self.start.count:
            self.start = self.baseline = levels[0]
            self.start_at = self.baseline_at = seen
        latest, best, waited = max(levels, key=_surely), self.baseline, seen - self.baseline_at
        step = abs(best.mean - self.start.mean) / 10
        flipped = Returns(self.start.count, -self.start.mean, self.start.squares)
        risen = _below(
            jury, lambda one: [-x for x in one.scores()], flipped, 3, 0.1 * abs(flipped.mean)
        )
        if (risen or explored) and jury.agree(lambda juror: _at_ceiling(juror.scores(), jury)):
            self.baseline = levels[0]
            return "settled"
        if risen and _surely(latest) > _surely(best):
            self.baseline = latest
            self.baseline_at = seen if latest.mean > best.mean + step else self.baseline_at
            return "best"
        # Learning has dips. One that lasts for half as long as the rise took is a relapse.
        lasting = self.best and waited > max(_DIP, (self.baseline_at - self.start_at) / 2)
        if lasting and _below(jury, Juror.scores, best, 3.5, max(3 * step, abs(best.mean) / 10)):
            return "no better"
        # In self-play the sides' returns cancel, so they can never rise.
        even = jury.quorum > 1 and abs(levels[-1].mean) < levels[-1].deviation / 4
        if waited >= (_PLATEAU if risen else _PATIENCE) and (risen or even or explored):
            self.baseline = levels[-1]
            return "settled"
        return "no better" if self.best and waited >= _PATIENCE else None


def first_guard_state(
    version: int, origin: str, baseline: Returns, rewards: Iterable[float], why: str, seen: int
) -> GuardState:
    """Anything but a blank policy is taken to be good, until its returns say otherwise."""
    state = GuardState(rewards=set(map(magnitude, rewards)) - {0}, blank=origin == "blank")
    state.knows_rewards = bool(state.rewards)
    if state.blank:
        state.serve_everything(Returns(), "it started blank, so there is nothing to lose", 0, seen)
    else:
        state.protect(version, baseline, why, 0.0, seen)
    return state


def latest_returns(jury: Jury, size: int) -> Returns | None:
    """The usual sender's, over so many episodes."""
    return jury.usual(one.scores()[-size:] for one in jury.values() if len(one.played) >= size)


def _below(
    jury: Jury,
    scores_of: Callable[[Juror], list[float]],
    mark: Returns,
    errors: float,
    gap: float,
) -> bool:
    """Whether a majority's latest scores are below the mark, by that gap and beyond luck."""
    windows, margin = jury.windows(), jury.margin(errors)
    # One rare disaster that the mark has missed can befall one sender, but not most of them.
    sure = jury.majority > 2 and mark.count >= KEPT / 2

    def vote(juror: Juror) -> bool:
        scores = scores_of(juror)
        spread = max(mark.deviation, 0 if sure else Returns.of(scores).deviation)
        return any(
            mark.mean - sum(scores[-size:]) / size
            > max(gap, margin * spread * math.sqrt(1 / size + 1 / mark.count))
            for size in windows
            if size <= len(scores)
        )

    return bool(mark.count) and jury.agree(vote)


def _surely(returns: Returns) -> float:
    return returns.mean - 2 * returns.deviation / math.sqrt(returns.count)


def _at_ceiling(scores: list[float], jury: Jury) -> bool:
    """Where games are only won, drawn or lost, a short run of wins means little."""
    enough = max(3, jury.each(FEWEST if len(set(scores)) > 3 else 5 * FEWEST))
    return len(scores) >= enough and scores[-enough:].count(max(scores)) >= 0.9 * enough

"""Applying the guard's rule and the trials' verdicts to a policy that is learning."""

import time
from collections.abc import Sequence
from functools import cache

from ...models.exploration import greedy
from ...models.guard.on_policy import Episode, OnPolicyFilter
from ...models.guard.returns import Returns, is_named
from ...models.guard.rule import GuardState, Turn, is_own
from ...models.guard.trials import Trial, Verdict
from ...models.policy import Policy
from ...models.spaces import Mask
from ...models.transitions import Transition
from ..store import versions
from .state import LearnerState
from .tables import LiveTable

# How long workers may take to follow a publication.
_FOLLOW_SECONDS = 0.06


class Guard:
    def __init__(self, course: LearnerState, under_way: Sequence[Transition]) -> None:
        self._course = course
        self._evidence = OnPolicyFilter(under_way)
        trial = course.progress.trial
        self._challenger = trial and course.load(trial.version)

    def begin_trial(self, version: int, patient: bool = True) -> None:
        course = self._course
        course.cut_trial_short()
        course.progress.trial = Trial(version, time.time() + _FOLLOW_SECONDS, patient)
        self._challenger = course.load(version)
        course.note("trial", f"version {version} began a trial")

    def hear(self, transitions: Sequence[Transition], times: Sequence[float]) -> list[Episode]:
        """Call before learning from them, while the values are those that played."""
        course, trial = self._course, self._course.progress.trial
        if trial is None and isinstance(course.live, LiveTable):
            return []
        served = (
            [course.live.policy]
            if isinstance(course.live, LiveTable)
            else course.live.lately_served
        )
        players: list[Policy] = [
            *reversed(served),
            *([self._challenger] if trial and self._challenger else []),
        ]
        states = [step.state for step in transitions]

        @cache
        def q_values(player: int) -> list[list[float]]:
            return players[player].values.q_values(states)

        def is_greedy(index: int, mask: Mask | None, challenger: bool) -> bool:
            action = transitions[index].action
            for player in [len(players) - 1] if challenger else range(len(served)):
                row = q_values(player)[index]
                if row[action] == row[greedy(row, mask if mask and any(mask) else None)]:
                    return True
            return False

        def is_challenger(episode: str | None) -> bool:
            return trial is not None and is_named(episode) and trial.takes(str(episode))

        return self._evidence.add(transitions, times, is_challenger, is_greedy)

    def score_trial(self, episodes: Sequence[Episode]) -> bool:
        """Returns whether that ended one."""
        if trial := self._course.progress.trial:
            for episode in episodes:
                if verdict := _score(trial, episode, self._exploring()):
                    self._end_trial(trial, verdict)
                    return True
        return False

    def decide(self, episodes: Sequence[Episode]) -> None:
        if self.score_trial(episodes):
            return
        progress, description = self._course.progress, self._course.live.policy.description
        standing = progress.standing
        if standing is not None and description.learning.publish != "always":
            served = [episode for episode in episodes if not episode.challenger]
            turn = standing.observe(served, progress.applied, self._exploring())
            # A challenger can only be given episodes that have names.
            idle = turn == "trial" and (progress.trial or not is_named(served[-1].name))
            if turn is not None and not idle:
                self._take(turn, standing)

    def _exploring(self) -> float:
        """The share of actions that the policy's own ε makes other than greedy."""
        actions = self._course.live.policy.description.actions
        return self._course.epsilon() * (1 - 1 / actions.count)

    def _take(self, turn: Turn, standing: GuardState) -> None:
        course, live = self._course, self._course.live
        assert not isinstance(live, LiveTable)
        now, seen = time.time() + _FOLLOW_SECONDS, course.progress.applied
        if turn == "trial":
            self.begin_trial(course.save(live.candidate(), "candidate"), patient=False)
        elif turn == "fallen":
            before, lately = standing.baseline.mean, standing.window(10).mean
            why = f"its returns are {lately:.4g}, where {before:.4g} was expected"
            standing.serve_everything(why, now, seen)
            live.stay_near(None)
            if course.progress.trial and not course.progress.trial.patient:
                course.progress.trial = None  # its challenger is an older state of the candidate
            course.note("fallen", f"{why}, so every update is served")
        elif turn == "settled":
            candidate = live.candidate()
            why = f"its returns settled at {standing.baseline.mean:.4g}"
            self._protect(course.save(candidate, "promoted"), candidate, standing.baseline, why)
            standing.on_probation = True
        else:
            assert standing.proven is not None
            why = "serving every update did no better"
            self._protect(standing.proven, course.load(standing.proven), Returns(), why)

    def _protect(self, version: int, policy: Policy, earned: Returns, why: str) -> None:
        """The candidate learns on, and what is served stays near this version."""
        course, standing, live = self._course, self._course.progress.standing, self._course.live
        assert standing is not None and not isinstance(live, LiveTable)
        standing.protect(
            version, earned, why, time.time() + _FOLLOW_SECONDS, course.progress.applied
        )
        live.stay_near(None if live.policy.description.learning.publish == "always" else policy)
        live.serve(policy)
        course.become(version)
        course.note("promoted", f"version {version} is served: {why}")

    def _end_trial(self, trial: Trial, verdict: Verdict) -> None:
        course, progress = self._course, self._course.progress
        progress.trial, progress.returns_by_version[trial.version] = None, trial.challenger
        score = f"{trial.challenger.mean:.4g} against {trial.incumbent.mean:.4g}"
        score += f" after {trial.challenger.count:,} episodes"
        with course.store.writing() as connection:
            own = versions.about(connection, course.policy, trial.version).origin != "uploaded"
            if own and verdict == "promote":
                versions.set_origin(connection, course.policy, trial.version, "promoted")
        why = f"it won its trial, with {score}"
        if verdict == "drop":
            course.note(
                "dropped", f"version {trial.version} was dropped, at {score}: no proven gain"
            )
            if progress.standing is not None:
                progress.standing.lost_trial(progress.applied)
        elif own:
            self._protect(trial.version, course.load(trial.version), trial.challenger, why)
        else:
            course.save_served("learned")
            course.replace_with(trial.version, "promoted", why, trial.challenger)


def _score(trial: Trial, episode: Episode, exploring: float) -> Verdict | None:
    if episode.began <= trial.began or not is_named(episode.name) or not is_own(episode, exploring):
        return None
    if episode.challenger:
        trial.challenger = trial.challenger.plus([episode.score])
    else:
        trial.incumbent = trial.incumbent.plus([episode.score])
    return trial.verdict()

"""The guard: it alone decides what is served, by its rule and by trials, and keeps their state."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from ...models.exploration import Uncertainty, greedy, place_on_schedule
from ...models.guard.on_policy import Episode, OnPolicyFilter
from ...models.guard.returns import Returns, scoped
from ...models.guard.rule import Decision, GuardState, first_guard_state, is_own
from ...models.guard.trials import Trial, Verdict
from ...models.learner import Learner
from ...models.policy import Policy, baseline_of, with_learning
from ...models.served_settings import SCHEDULE, differences, with_overrides
from ...models.spaces import Mask
from ...models.transitions import Transition
from ..store import versions
from ..store.progress import Start
from .state import LearnerState

# How long workers may take to follow a publication.
_FOLLOW_SECONDS = 0.06


class Guard:
    def __init__(self, state: LearnerState, under_way: Sequence[Transition]) -> None:
        self._state, self._progress = state, state.progress
        self._filter = OnPolicyFilter(under_way)
        trial = state.progress.trial
        self._challenger = trial and state.load(trial.version)
        # Transitions still come in from what was served a moment ago.
        self._lately_served = deque([state.served], maxlen=4)
        self._hold_near_proven()

    @property
    def protects(self) -> bool:
        """Whether there is, or has been, a proven version to protect."""
        held = self._progress.guard
        return bool(held and held.proven) and self._state.learning.publish != "always"

    def hear(self, transitions: Sequence[Transition], times: Sequence[float]) -> list[Episode]:
        """Call before learning from them, while the values are those that played."""
        trial = self._progress.trial
        if trial is None and self._progress.guard is None:
            return []
        served = list(reversed(self._lately_served))
        players = [*served, *([self._challenger] if trial and self._challenger else [])]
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

        def is_challenger(step: Transition) -> bool:
            return bool(trial and step.episode and trial.takes(scoped(step.sender, step.episode)))

        return self._filter.add(transitions, times, is_challenger, is_greedy)

    def serve(self, policy: Policy) -> None:
        state = self._state
        state.served = Policy(state.served.description, policy.values)
        if policy.values is not self._lately_served[-1].values:
            self._lately_served.append(state.served)

    def set_exploration(self) -> None:
        """A proven network plays its best, so that its returns can be held to its baseline."""
        state, held = self._state, self._progress.guard
        steady = held is not None and self.protects and not held.everything
        explores = state.learning.exploration == "uncertainty" and not steady
        self._progress.uncertainty = state.learner.uncertainty() if explores else Uncertainty()

    def decide(self, episodes: Sequence[Episode]) -> None:
        progress = self._progress
        if self.score_trial(episodes) or not (held := progress.guard):
            return
        if self._state.learning.publish != "always":
            served = [episode for episode in episodes if not episode.challenger]
            decision = held.observe(served, progress.applied, self._exploring())
            # A challenger can only be given episodes that have names.
            idle = decision == "trial" and (progress.trial or served[-1].name is None)
            if decision is not None and not idle:
                self._carry_out(decision, held)

    def begin_trial(self, version: int, patient: bool = True) -> None:
        self._cut_trial_short()
        self._progress.trial = Trial(version, time.time() + _FOLLOW_SECONDS, patient)
        self._challenger = self._state.load(version)
        self._state.note("trial", f"version {version} began a trial")

    def score_trial(self, episodes: Sequence[Episode]) -> bool:
        """Returns whether that ended one."""
        if trial := self._progress.trial:
            for episode in episodes:
                if verdict := _score(trial, episode, self._exploring()):
                    self._end_trial(trial, verdict)
                    return True
        return False

    def settings_changed(self, epsilon_before: float) -> None:
        state, held, trial = self._state, self._progress.guard, self._progress.trial
        if held and state.epsilon() != epsilon_before:
            # Returns under another ε cannot be compared with the old ones.
            held.baseline, held.recent, held.began = Returns(), [], time.time()
        if state.learning.paused and trial and not trial.patient:
            self._progress.trial = None
        self._hold_near_proven()

    def go_back(self, why: str) -> None:
        """To the version that the served values started from, with the settings in force."""
        state = self._state
        self._start(state.version, with_learning(state.load(state.version), state.learning), why)

    def replace_with(
        self, version: int, kind: str, why: str, earned: Returns | None = None
    ) -> None:
        """Starts over from a version that does not follow from the log before it."""
        state, old = self._state, self._state.learning
        self._start(version, self._with_kept_settings(version), why, earned)
        self._progress.replaced = Start(
            version, state.revision, old.paused, self._progress.overrides
        )
        brought = [
            f"; {name} is now {value}"
            for name, value in differences(old, state.learning).items()
            if name not in SCHEDULE
        ]
        state.note(kind, f"version {version} is served: {why}{''.join(brought)}")

    def serve_rebuilt(self, version: int, learner: Learner, why: str) -> None:
        held = self._progress.guard
        unproven = held is not None and held.proven is None
        origin = "blank" if unproven else "rebuilt"
        self._start(version, self._with_kept_settings(version), why, None, learner, origin)

    def _with_kept_settings(self, version: int) -> Policy:
        """It also moves ε to where that version goes on from."""
        state, progress = self._state, self._progress
        kept = progress.overrides | {"paused": state.learning.paused}
        policy = with_overrides(state.load(version), kept)
        ceiling = state.epsilon() if progress.overrides.keys() & SCHEDULE else 1
        explored = place_on_schedule(policy.description.learning, ceiling)
        progress.exploring_from = progress.applied - explored
        return policy

    def _start(
        self,
        version: int,
        policy: Policy,
        why: str,
        earned: Returns | None = None,
        learner: Learner | None = None,
        origin: str | None = None,
    ) -> None:
        state, progress = self._state, self._progress
        if progress.guard is not None:
            baseline = earned or baseline_of(policy.description)
            origin = origin or state.origin(version)
            progress.guard = first_guard_state(version, origin, baseline, why, progress.applied)
            progress.guard.began = time.time()
        self._cut_trial_short()
        state.restart(version, policy, learner)
        self._lately_served = deque([policy], maxlen=4)
        self._hold_near_proven()

    def _hold_near_proven(self) -> None:
        state, held = self._state, self._progress.guard
        proven = held.proven if held and self.protects and not held.everything else None
        state.learner.stay_near(None if proven is None else state.load(proven))

    def _cut_trial_short(self) -> None:
        trial, self._progress.trial = self._progress.trial, None
        if trial and trial.patient:  # an upload's, whose verdict someone is waiting for
            self._state.note("dropped", f"the trial of version {trial.version} was cut short")

    def _exploring(self) -> float:
        """The share of actions that the policy's own exploring makes other than greedy."""
        state = self._state
        by_chance = (
            state.learning.exploration == "epsilon" or self._progress.uncertainty.hold is not None
        )
        return state.epsilon() * (1 - by_chance / state.served.description.actions.count)

    def _carry_out(self, decision: Decision, held: GuardState) -> None:
        state, progress = self._state, self._progress
        if decision == "trial":
            self.begin_trial(self._save_candidate("candidate"), patient=False)
        elif decision == "fallen":
            before, lately = held.baseline.mean, held.window(10).mean
            why = f"its returns are {lately:.4g}, where {before:.4g} was expected"
            held.serve_everything(why, time.time() + _FOLLOW_SECONDS, progress.applied)
            self._hold_near_proven()
            if progress.trial and not progress.trial.patient:
                progress.trial = None  # its challenger is an older state of the candidate
            state.note("fallen", f"{why}, so every update is served")
        elif decision == "settled":
            why = f"its returns settled at {held.baseline.mean:.4g}"
            self._protect(held, self._save_candidate("promoted"), held.baseline, why)
            held.on_probation = True
        else:
            assert held.proven is not None
            self._protect(held, held.proven, Returns(), "serving every update did no better")

    def _save_candidate(self, origin: str) -> int:
        learner = self._state.learner
        return self._state.save(replace(learner.keepable(), probes=learner.probes()), origin)

    def _protect(self, held: GuardState, version: int, earned: Returns, why: str) -> None:
        """The candidate learns on, and what is served stays near this version."""
        state = self._state
        held.protect(version, earned, why, time.time() + _FOLLOW_SECONDS, self._progress.applied)
        self._hold_near_proven()
        self.serve(state.load(version))
        state.become(version)
        state.note("promoted", f"version {version} is served: {why}")

    def _end_trial(self, trial: Trial, verdict: Verdict) -> None:
        state, progress, held = self._state, self._progress, self._progress.guard
        progress.trial, progress.returns_by_version[trial.version] = None, trial.challenger
        score = f"{trial.challenger.mean:.4g} against {trial.incumbent.mean:.4g}"
        score += f" after {trial.challenger.count:,} episodes"
        why = f"it won its trial, with {score}"
        if verdict == "drop":
            state.note(
                "dropped", f"version {trial.version} was dropped, at {score}: no proven gain"
            )
            if held:
                held.lost_trial(progress.applied)
        elif held and state.origin(trial.version) != "uploaded":
            with state.store.writing() as connection:
                versions.set_origin(connection, state.policy, trial.version, "promoted")
            self._protect(held, trial.version, trial.challenger, why)
        else:
            state.save_served("learned")
            self.replace_with(trial.version, "promoted", why, trial.challenger)


def _score(trial: Trial, episode: Episode, exploring: float) -> Verdict | None:
    if episode.began <= trial.began or episode.name is None or not is_own(episode, exploring):
        return None
    if episode.challenger:
        trial.challenger = trial.challenger.plus([episode.score])
    else:
        trial.incumbent = trial.incumbent.plus([episode.score])
    return trial.verdict()

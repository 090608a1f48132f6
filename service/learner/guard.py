"""The guard: it alone decides what is served, by its rule and by trials, and keeps their state."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ...models.exploration import Uncertainty, place_on_schedule
from ...models.guard.returns import Returns
from ...models.guard.rule import Decision, Mode, latest_returns
from ...models.guard.senders import by_sender
from ...models.guard.trials import Trial, Verdict
from ...models.hyperparameters import changed
from ...models.learner import Learner
from ...models.policy import Policy, guard_for, with_learning
from ...models.served_settings import SCHEDULE, differences, with_overrides
from ...models.transitions import Transition
from ..store import versions
from ..store.progress import Start
from ..wording import figure
from .discount import discount_fit
from .evidence import Evidence
from .state import TURN_SECONDS, LearnerState

# How long workers may take to follow a publication.
_FOLLOW_SECONDS = 0.06
# The share of the learner's time that saving each new best may take.
_SAVING_SHARE = 0.05


class Guard:
    def __init__(self, state: LearnerState, under_way: Sequence[Transition]) -> None:
        self._state, self._progress = state, state.progress
        description, trial = state.served.description, state.progress.trial
        origin = "loaded" if description.training else "blank"
        self.held = self._progress.guard = self._progress.guard or guard_for(
            description, state.version, origin, f"it was {origin}", self._progress.applied
        )
        self.held.measuring |= not self.held.baseline.count
        self._evidence = Evidence(state.served, state.builds, by_sender(under_way))
        self._evidence.challenger = state.load(trial.version) if trial else None
        self._save_best_at, self._discount = 0.0, discount_fit(state)
        self._take_stand()

    @property
    def protects(self) -> bool:
        """Whether there is, or has been, a proven version to protect."""
        return bool(self.held.proven) and self._state.learning.publish != "always"

    @property
    def _mode(self) -> Mode:
        description = self._state.served.description
        return self.held.mode(description.learning, description.tabular)

    @property
    def _believes(self) -> bool:
        """A table does just as its only sender says."""
        state = self._state
        return state.served.description.tabular and self._evidence.jury.quorum == 1

    def hear(self, transitions: Sequence[Transition], began: float) -> None:
        """Call before learning from them, while the values are those that played."""
        self.held.meet(groups := by_sender(transitions))
        if self.held.quorum(self._state.learning.quorum) != self._evidence.jury.quorum:
            self._take_stand(self._believes)
        if self._state.learning.publish == "always" and not self._progress.trial:
            return
        self._check_discount(transitions)
        version, trial = self._state.version, self._progress.trial
        self._evidence.hear(groups, began, version, self.held, trial, self._exploring())

    def _check_discount(self, transitions: Sequence[Transition]) -> None:
        """A believed table has no trials to save it from a wrong γ."""
        state, fit = self._state, self._discount
        if fit is None or fit.is_over or not self._believes:
            self._discount = None
        elif gamma := fit.better_gamma(transitions):
            why = f"its values fit γ = {gamma:g}, and not {state.learning.gamma:g}"
            earlier = state.consumed(self._progress.started_at, state.revision - len(transitions))
            learning = changed(state.learning, {"gamma": gamma})
            self._start(state.version, with_learning(state.load(state.version), learning), why)
            state.learner.learn(earlier, TURN_SECONDS)
            state.note("configured", f"{why}, so it learns on with that")

    def serve(self) -> None:
        """After learning. Raises ArithmeticError if the candidate has diverged."""
        if self._state.serves_proven:
            self._state.learner.servable()
        else:
            self._state.serve(None)
            self._evidence.served(self._state.served)

    def set_exploration(self) -> None:
        """A proven version plays its best, so that its returns can be held to its baseline."""
        state = self._state
        explores = state.learning.exploration == "uncertainty" and self._mode == "every update"
        self._progress.uncertainty = state.learner.uncertainty() if explores else Uncertainty()

    def decide(self) -> None:
        progress, evidence = self._progress, self._evidence
        if not evidence.has_news() or self.judge_trial():
            return
        if self._state.learning.publish == "always":
            return
        # A table that plans knows when it has tried everything.
        learning, exploring = self._state.learning, self._exploring()
        knows = self._state.learner.resumes_from_log and learning.exploration == "uncertainty"
        if decision := self.held.decide(evidence.jury, progress.applied, exploring, knows):
            self._carry_out(decision)

    def begin_trial(self, version: int, patient: bool = True) -> None:
        self._cut_trial_short()
        self._progress.trial = Trial(version, _soon(), patient)
        self._evidence.begin_trial(self._state.load(version))
        self._state.note("trial", f"version {version} began a trial")

    def judge_trial(self) -> bool:
        """Returns whether that ended one."""
        trial = self._progress.trial
        if trial and (verdict := trial.verdict(self._evidence.jury)):
            self._end_trial(trial, verdict)
            return True
        return False

    def settings_changed(self, epsilon_before: float) -> None:
        state, trial = self._state, self._progress.trial
        if state.epsilon() != epsilon_before:
            self.held.measure_again(time.time())
            self._evidence.jury.forget_scores()
        if state.learning.publish == "always" and self.held.rewards_changed:
            self.accept_rewards()
        if state.learning.paused and trial and not trial.patient:
            self._progress.trial = None
        self._discount = self._discount and discount_fit(state)
        self._take_stand()

    def accept_rewards(self) -> None:
        state, held = self._state, self.held
        held.accept_rewards(time.time(), self._progress.applied)
        self._cut_trial_short()
        self._evidence.jury.forget_scores(rewards_too=True)
        self._resume_learning()
        self._take_stand()
        state.note("accepted", "the game's new rewards are accepted, so every update is served")

    def _resume_learning(self) -> None:
        """The first of the changed rewards must not be held against those that come now."""
        self._progress.stop_holding_back(self._state.revision)
        self._state.screen.forget_the_game()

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
        origin = "rebuilt" if self.held.proven else "blank"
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
        state, progress, old = self._state, self._progress, self.held
        origin = origin or state.origin(version)
        held = guard_for(policy.description, version, origin, why, progress.applied)
        held.follow(old, earned, origin, time.time())
        self.held = progress.guard = held
        self._cut_trial_short()
        state.restart(version, policy, learner)
        self._evidence.start_over(policy)
        self._discount = discount_fit(state)
        self._take_stand()

    def _take_stand(self, believed: bool = False) -> None:
        """Brings what is served into line with the mode. A table that was `believed` has moved."""
        state, held, progress = self._state, self.held, self._progress
        self._evidence.jury.quorum = held.quorum(state.learning.quorum)
        if believed and held.settled and not self._believes:
            self._settle()
            return
        as_it_is = self._mode == "proven version"
        near = self._mode == "small steps" and held.proven
        state.learner.stay_near(state.load(near) if near else None)
        if as_it_is and not state.serves_proven:
            if state.served.description.tabular:  # all that it has learned has been served
                if progress.applied > progress.saved_applied:
                    state.save_served("promoted")
                held.proven = state.version
            self._serve_proven()
        elif state.serves_proven and not as_it_is:
            state.serve(None)
            self._evidence.served(state.served)

    def _serve_proven(self) -> None:
        state, version = self._state, self.held.proven or self._state.version
        state.serve(state.load(version))
        state.version = version
        self._evidence.served(state.served)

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

    def _carry_out(self, decision: Decision) -> None:
        state, progress, held, jury = self._state, self._progress, self.held, self._evidence.jury
        if decision == "rewards changed":
            self._hold_rewards()
        elif decision == "rewards restored":
            held.restore_rewards()
            self._resume_learning()
            state.note("restored", f"{held.why}, so learning goes on")
        elif self._believes:
            held.settled |= decision == "settled"
        elif decision == "trial":
            # A challenger can only be given episodes that have names.
            if not progress.trial and jury.agree(lambda one: one.names_episodes()):
                self.begin_trial(self._save_candidate("candidate"), patient=False)
        elif decision == "fallen":
            lately = latest_returns(jury, jury.windows()[0]) or Returns()
            expected = figure(held.baseline.mean)
            why = f"its returns are {figure(lately.mean)}, where {expected} was expected"
            held.serve_everything(lately, why, _soon(), progress.applied)
            jury.forget_scores()
            if progress.trial and not progress.trial.patient:
                progress.trial = None  # its challenger is an older state of the candidate
            self._take_stand()
            state.note("fallen", f"{why}, so every update is served")
        elif decision == "best":
            if (began := time.monotonic()) > self._save_best_at:
                held.best = self._save_candidate("candidate")
                self._save_best_at = began + (time.monotonic() - began) / _SAVING_SHARE
        elif decision == "settled":
            self._settle()
        elif held.best:
            earned = Returns() if held.best == held.proven else held.baseline
            self._protect(held.best, earned, "serving every update did no better", True)

    def _hold_rewards(self) -> None:
        """What was learned from the new rewards is left behind, but kept as a version."""
        state, held = self._state, self.held
        version = state.version if self._believes else held.best or held.proven or state.version
        state.keep_what_was_learned(state.revision)
        self._cut_trial_short()
        state.restart(version, with_learning(state.load(version), state.learning))
        why = "most senders report rewards of another sign or size than before"
        earned = Returns() if held.everything else held.baseline
        held.protect(version, earned, why, _soon(), self._progress.applied)
        # The change began about as long before the episodes that showed it as those lasted.
        shown = sum(juror.strange_steps for juror in self._evidence.jury.values())
        self._progress.hold_back(state.revision - 2 * shown)
        held.hold_rewards(self._evidence.jury)
        self._evidence.served(state.served)
        self._take_stand()
        state.note("rewards changed", f"{why}, so version {version} is served, and does not learn")

    def _save_candidate(self, origin: str) -> int:
        learner = self._state.learner
        return self._state.save(replace(learner.candidate(), probes=learner.probes()), origin)

    def _settle(self) -> None:
        earned = self.held.baseline
        why = f"its returns settled at {figure(earned.mean)}"
        self._protect(self._save_candidate("promoted"), earned, why, True)

    def _protect(self, version: int, earned: Returns, why: str, on_probation: bool = False) -> None:
        """The candidate learns on, and this version is served."""
        state, held = self._state, self.held
        if state.origin(version) == "candidate":
            with state.store.writing() as connection:
                versions.set_origin(connection, state.policy, version, "promoted")
        held.protect(version, earned, why, _soon(), self._progress.applied)
        held.on_probation = on_probation and bool(earned.count)
        self._evidence.jury.forget_scores()
        state.become(version)
        self._serve_proven()
        self._take_stand()
        state.note("promoted", f"version {version} is served: {why}")

    def _end_trial(self, trial: Trial, verdict: Verdict) -> None:
        state, progress, jury = self._state, self._progress, self._evidence.jury
        progress.trial, progress.returns_by_version[trial.version] = None, trial.challenger
        earned, other = jury.sides()
        score = f"{figure(earned.mean)} against {figure(other.mean)}"
        score += f" after {trial.challenger.count:,} episodes"
        why = f"it won its trial, with {score}"
        if verdict == "drop":
            state.note(
                "dropped", f"version {trial.version} was dropped, at {score}: no proven gain"
            )
            self.held.lost_trial(jury, progress.applied)
        elif state.origin(trial.version) != "uploaded":
            self._protect(trial.version, earned, why)
        else:
            state.keep_what_was_learned(state.revision)
            self.replace_with(trial.version, "promoted", why, earned)


def _soon() -> float:
    return time.time() + _FOLLOW_SECONDS

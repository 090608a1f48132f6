"""The training loop: play, learn, evaluate, keep the best."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from ..models.errors import Invalid
from ..models.exploration import epsilon_at
from ..models.networks.trust_region import probe_count
from ..models.policy import Evaluation, Policy, with_description
from ..models.served_settings import live_settings
from ..models.spaces import State
from ..models.transitions import Transition
from .collector import Collector, QValues
from .diagnosis import Signs, diagnose, has_diverged
from .environments import Environment, Game
from .evaluation import (
    FEWEST_COMPARED,
    FULL_EPISODES,
    QUICK_EPISODES,
    Evaluator,
    Selection,
    Watcher,
    summarise,
    surely_better,
)
from .initial_policy import environment_fitted_to
from .learners import learner_for_run
from .plan import Plan, settings_of
from .records import Measurement, Paused
from .self_play.results import Results

_WATCHED_STATES, _WATCHED_NUMBERS = 256, 2**23
# An ε that is never drawn, but has ties broken at random.
_BREAKS_TIES = 1e-300
_CHANCE_STEPS, _CHANCE_EPISODES = 15_000, 2000


@dataclass(frozen=True)
class Outcome:
    policy: Policy
    solved: bool
    # What went wrong and its likely causes, if anything did.
    trouble: str | None
    # What random play earns, where there is no target met to judge by.
    chance: Evaluation | None
    # For self-play.
    against_random: Results | None = None


class Collecting(Protocol):
    # Of the episodes that have ended since the caller last emptied this.
    returns: list[float]

    @property
    def games(self) -> Sequence[Any]:
        """Each has the `state` in which it waits for an action."""

    def play(self, q_values: QValues, epsilon: float) -> list[Transition]: ...


class Training:
    def __init__(
        self,
        plan: Plan,
        paused: Paused | None = None,
        watch: Watcher = lambda *_: None,
        init: Policy | None = None,
    ) -> None:
        """`init` is the policy to start from, unless a paused run goes on."""
        self.plan, run = plan, plan.run
        if paused and (was := paused.latest.description.environment) not in (
            None,
            plan.environment.id,
        ):
            raise Invalid(f"that run was on {was}, not {plan.environment.id}", "--resume")
        self.steps, self.episodes, self.seconds = paused.counts if paused else (0, 0, 0.0)
        random, start = Random(f"{run.seed} {self.steps}"), paused.latest if paused else init
        self._environment = environment_fitted_to(start, plan.environment)
        self._learner = learner_for_run(plan, start, random)
        states = self._learner.candidate().description.states
        self._collector = self._new_collector(random)
        self._evaluator = Evaluator(self._evaluated_on(), run.evaluation_seconds, watch)
        self._selection = Selection(self._evaluator.returns, run.target, random.getrandbits(63))
        self._latest: Policy | None = None
        self._signs = Signs()
        # max-Q is followed on a fixed sample of states.
        self._watched: list[State] = []
        size = getattr(states, "size", 1)
        self._most_watched = min(_WATCHED_STATES, 1 + _WATCHED_NUMBERS // size)
        # The time before which no evaluation begins.
        self._rest_until = 0.0
        if paused:
            self._selection.contenders = paused.contenders
            self._signs.saw(
                [float(x) for x in paused.learner.pop("rewards", ()) if math.isfinite(x)]
            )
            self._learner.restore(paused.learner)
        elif init:  # it stays a contender, so that a run which only did harm gives it back
            self._selection.contenders = [(math.inf, self._learner.keepable())]

    def _evaluated_on(self) -> Environment:
        return self._environment

    def _new_collector(self, random: Random) -> Collecting:
        run, read = self.plan.run, self._learner.candidate().description.states.read
        games = [Game(self._environment.make(), read) for _ in range(run.players)]
        sarsa = getattr(self.plan.learning, "algo", None) == "sarsa"
        return Collector(games, run.hold, sarsa, random)

    def run(
        self,
        report: Callable[[Measurement], None],
        stop: Callable[[], bool],
        keep: Callable[[Policy], None] = lambda _: None,
    ) -> None:
        """Until the target is confirmed, the budget is spent, the values diverge or `stop()`.

        `keep` gets the policy as soon as learning is over, ahead of any evaluation that is left.
        """
        run, self._evaluator.stop, kept = self.plan.run, stop, False
        began, evaluated_at = time.perf_counter() - self.seconds, self.steps
        period = min(256 if run.steps < 100_000 else 1024, run.evaluate_every)
        while not (self.spent() or stop() or self._selection.confirmed):
            self._learner.configure(self.plan.learning_at(self.steps / run.steps))
            loss = self._play_and_learn(min(self.steps + period, run.steps), stop)
            with np.errstate(all="ignore"):
                values = np.array(self._learner.candidate().values.q_values(self._watched))
            largest = float(abs(values).max()) if math.isfinite(loss) else math.inf
            self._signs.diverged = has_diverged(self.plan, self._signs, largest)
            score, self._latest = None, None
            due = self.steps - evaluated_at >= run.evaluate_every
            if due and not (self._signs.diverged or stop() or time.monotonic() < self._rest_until):
                self._latest, evaluated_at = self._learner.keepable(), self.steps
                if kept := self.spent():
                    keep(self._described(self._latest))
                score = self._look_at(self._latest)
            returns, self._collector.returns = self._collector.returns, []
            self.episodes += len(returns)
            self.seconds = time.perf_counter() - began
            epsilon, top = epsilon_at(self.plan.learning, self.steps), values.max(axis=1).mean()
            if self.plan.learning.exploration == "uncertainty":
                epsilon = self._learner.uncertainty().share
            played = fmean(returns) if returns else None
            row = Measurement(*self._counts(), epsilon, played, score, loss, float(top))
            report(self._completed(row))
            if self._signs.diverged:
                break
        if not kept and (policy := self._last() or self._best()):
            keep(self._described(policy))

    def _completed(self, row: Measurement) -> Measurement:
        return row

    def _best(self) -> Policy | None:
        return self._selection.best(self._last())

    def _look_at(self, policy: Policy) -> float | None:
        """After an evaluation that ran out of time, learning gets as long before the next."""
        score = self._selection.consider(policy)
        if len(self._selection.last_returns) < QUICK_EPISODES:
            self._rest_until = time.monotonic() + self.plan.run.evaluation_seconds
        return score

    def _last(self) -> Policy | None:
        return None if self._signs.diverged else self._latest or self._learner.keepable()

    def _play_and_learn(self, until: int, stop: Callable[[], bool]) -> float:
        """Returns the mean loss."""
        run, losses = self.plan.run, list[float]()
        while self.steps < until and not self.spent() and not (losses and stop()):
            (preferences, epsilon), transitions = self._exploring(), []
            for _ in range(math.ceil(min(run.learn_every, run.steps - self.steps) / run.players)):
                transitions += self._collector.play(preferences, epsilon)
                self.steps += run.players
                if stop():
                    break
            self._signs.saw([step.reward for step in transitions])
            self._learner.learn(transitions)
            losses.append(self._learner.loss)
            if len(self._watched) < self._most_watched:
                self._watched.append(self._collector.games[len(losses) % run.players].state)
        return fmean(losses)

    def _exploring(self) -> tuple[QValues, float]:
        """What the players choose by, and their ε."""
        values: Any = self._learner.candidate().values
        if self.plan.learning.exploration == "epsilon":
            return values.q_values, epsilon_at(self.plan.learning, self.steps)
        return values.preferences, _BREAKS_TIES

    def spent(self) -> bool:
        run, episodes = self.plan.run, self.episodes + len(self._collector.returns)
        return self.steps >= run.steps or 0 < run.episodes <= episodes

    def _counts(self) -> tuple[int, int, float]:
        return self.steps, self.episodes, self.seconds

    def outcome(self) -> Outcome:
        """The best policy, judged afresh on episodes that had no part in choosing it."""
        best = self._best()
        if best is None:
            raise Invalid(str(diagnose(self.plan, self._signs, self.steps, learned=False)))
        return self._judged(best)

    def _judged(self, best: Policy) -> Outcome:
        seeds = self._selection.fresh_seeds(FULL_EPISODES)
        returns, probes = self._evaluator.returns_and_probes(best, seeds)
        solved, learned, chance = self._selection.confirmed is not None, True, None
        if returns and not (solved or self._evaluator.stop()):
            learned, chance = self._against_chance(best, returns, seeds)
        if best is self._latest:  # if time ran out, its last look may have got further
            returns = max(returns, self._selection.last_returns, key=len)
        trouble = diagnose(self.plan, self._signs, self.steps, learned)
        return Outcome(self._described(best, returns, probes), solved, trouble, chance)

    def _described(
        self, policy: Policy, returns: Sequence[float] = (), probes: bytes = b""
    ) -> Policy:
        """The policy as its file has it."""
        if not probes:
            probes = b"".join(self._watched[: probe_count(policy.values)])
        settings = settings_of(self.plan) | {"target": _finite(self.plan.run.target)}
        description = replace(
            policy.description,
            learning=live_settings(self.plan.learning, self._signs.largest_reward),
            environment=self.plan.environment.id,
            environment_options=settings.pop("env"),
            evaluation=summarise(returns) if returns else None,
            training={
                "steps": self.steps,
                "episodes": self.episodes,
                "largest_reward": self._signs.largest_reward,
                "rewards": sorted(self._signs.rewards),
                "settings": settings,
            },
        )
        return Policy(description, policy.values, probes)

    def _against_chance(
        self, policy: Policy, returns: list[float], seeds: range
    ) -> tuple[bool, Evaluation | None]:
        """Whether it may beat random play, and what that earns. Short games need many episodes."""
        affordable = min(_CHANCE_STEPS * self.episodes // max(self.steps, 1), _CHANCE_EPISODES)
        if len(returns) == len(seeds) < affordable:
            seeds = self._selection.fresh_seeds(affordable)
            returns = self._evaluator.returns(policy, seeds)
        chance = self._evaluator.random_returns(policy, seeds[: len(returns)])
        learned = len(chance) < FEWEST_COMPARED or surely_better(returns, chance)
        return learned, summarise(chance) if chance else None

    def paused(self) -> Paused | None:
        """What `--resume` needs, unless the run is past saving."""
        if self._signs.diverged:
            return None
        latest, signs = self._learner.keepable(), self._signs
        described = replace(latest.description, environment=self.plan.environment.id)
        learner = self._learner.snapshot(with_replay=True) | {
            "rewards": np.array(
                [signs.lowest_reward, signs.highest_reward, *signs.rewards.values()], float
            )
        }
        latest = with_description(latest, described)
        return Paused(self._counts(), latest, self._selection.contenders, learner)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None

"""Training by self-play, with progress measured against random play and earlier versions."""

import math
from collections.abc import Iterator
from random import Random
from typing import cast

from ...models.policy import Policy
from ..collector import QValues
from ..diagnosis import diagnose
from ..loop import Outcome, Training
from ..records import Measurement
from .collector import SelfPlayCollector
from .one_side import GameEnvironment, Player, greedy_player, random_player
from .results import Results, against
from .settings import SelfPlay

QUICK_GAMES, FULL_GAMES = 100, 400


class SelfPlayTraining(Training):
    """The selection's contenders are its latest versions. Random play is too weak to rank them."""

    _collector: SelfPlayCollector
    _opponent: Player
    # Against random play and against the version before, at the evaluation not yet reported.
    _scores: tuple[float | None, float | None] = (None, None)

    @property
    def _game(self) -> GameEnvironment:
        return cast(GameEnvironment, self._environment)

    @property
    def _settings(self) -> SelfPlay:
        return cast(SelfPlay, self.plan.self_play)

    def _new_collector(self, random: Random) -> SelfPlayCollector:
        matches = [self._game.match() for _ in range(self.plan.run.players)]
        read = self._learner.candidate().description.states.read
        return SelfPlayCollector(matches, read, self._settings, random)

    def _exploring(self) -> tuple[QValues, float]:
        reward = float(self.plan.learning.shaped(self._signs.largest_reward))
        self._collector.temperature = self._settings.temperature * reward
        return super()._exploring()

    def _evaluated_on(self) -> GameEnvironment:
        """One for all opponents, so that the evaluator's copies of the game are made once."""
        return against(self._game, lambda *turn: self._opponent(*turn), self._settings.opening)

    def _face(self, opponent: Policy | None) -> None:
        actions = self._learner.candidate().description.actions.count
        self._opponent = greedy_player(opponent) if opponent else random_player(actions)

    def _results(self, policy: Policy, opponent: Policy | None, games: int) -> Results:
        self._face(opponent)
        return Results.of(self._evaluator.returns(policy, self._selection.fresh_seeds(games)))

    def _versions(self) -> Iterator[Policy]:
        """The newest first, and last the one that the run started from, if any."""
        ranked = self._selection.contenders[::-1]
        return (policy for _, policy in sorted(ranked, key=lambda pair: pair[0] == math.inf))

    def _look_at(self, policy: Policy) -> float | None:
        before = next(self._versions(), None)
        on_random = self._results(policy, None, QUICK_GAMES)
        on_before = self._results(policy, before, QUICK_GAMES) if before else Results(0, 0, 0)
        self._scores = _score(on_random), _score(on_before)
        self._selection.add(float(self.steps), policy)
        return None

    def _completed(self, row: Measurement) -> Measurement:
        (on_random, on_before), self._scores = self._scores, (None, None)
        return row._replace(score_against_random=on_random, score_against_earlier=on_before)

    def _best(self) -> Policy | None:
        """The latest version, unless an earlier one clearly beats it."""
        best = latest = self._last()
        for other in self._versions():
            if best is None or (
                other is not latest and self._results(other, best, FULL_GAMES).is_ahead
            ):
                best = other
        return best

    def _judged(self, best: Policy) -> Outcome:
        seeds = self._selection.fresh_seeds(FULL_GAMES)
        self._face(None)
        returns, probes = self._evaluator.returns_and_probes(best, seeds)
        results = Results.of(returns)
        learned = results.games < QUICK_GAMES or results.is_ahead
        trouble = diagnose(self.plan, self._signs, self.steps, learned)
        # It gets no `evaluation`: the service would expect as much against real players.
        return Outcome(self._described(best, (), probes), False, trouble, None, results)


def _score(results: Results) -> float | None:
    return results.score if results.games else None

"""The learner for a training run, and what training adds to a table's."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from ..models.learner import Learner
from ..models.policy import (
    Policy,
    TableDescription,
    blank_network_policy,
    copied_rows,
    table_policy,
    with_learning,
)
from ..models.spaces import Mask, State
from ..models.tables.learner import TableLearner
from ..models.tables.planning import Planner
from ..models.tables.q_learning import QLearner
from ..models.transitions import Transition
from .plan import Plan, TablePlan
from .settings import TableRun
from .spaces import actions_of, network_states, table_states


def learner_for_run(plan: Plan, start: Policy | None, random: Random) -> Learner:
    env = plan.environment.make()
    if isinstance(plan, TablePlan):
        states, actions, filler = None, actions_of(env), None
        if start and isinstance(known := start.description, TableDescription):
            states, actions, filler = known.states, known.actions, known.filler
        bins = plan.run.bins
        states = states or table_states(env, [bins] if isinstance(bins, int) else bins)
        description = TableDescription(
            actions=actions, states=states, learning=plan.learning, filler=filler
        )
        policy = table_policy(description, copied_rows(start))
        if plan.learning.algo == "planning":
            return _TrainingPlanner(policy)
        return _TrainingQLearner(policy, plan.run, random)
    from ..models.networks.dqn import DqnLearner
    from .self_play.negamax import NegamaxLearner

    generator = np.random.default_rng(random.getrandbits(63))
    if start is None:
        assert plan.design
        numbers = network_states(env, plan.run.frames)
        start = blank_network_policy(
            numbers, actions_of(env), plan.learning, generator, plan.design
        )
    kind = NegamaxLearner if plan.self_play and plan.self_play.negamax else DqnLearner
    return kind(with_learning(start, plan.learning), generator, plan.run.device)


class _NotesMasks(TableLearner):
    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._masks: dict[State, Mask] = {}

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        self._masks.update({t.next_state: t.next_mask for t in transitions if t.next_mask})
        return super().learn(transitions)  # type: ignore[safe-super]

    def keepable(self) -> Policy:
        policy, table = super().keepable(), self.table
        for key, mask in zip(table.keys(list(self._masks)), self._masks.values(), strict=True):
            sink_untried(policy.rows.get(key, []), mask, table.initial[0])
        return policy


class _TrainingPlanner(_NotesMasks, Planner):
    pass


class _TrainingQLearner(_NotesMasks, QLearner):
    def __init__(self, policy: Policy, run: TableRun, random: Random) -> None:
        super().__init__(policy)
        self._run, self._random = run, random
        self._recent: list[Transition] = []

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        error = super().learn(transitions)
        if self._run.replay and transitions:
            self._recent += transitions
            del self._recent[: -self._run.replay]
            count = self._run.replay_updates * len(transitions)
            super().learn(self._random.choices(self._recent, k=count))
        self.loss = error
        return error


def sink_untried(row: list[float], mask: Mask, initial: float) -> None:
    """An action that was never legal must not win for a client that sends no mask."""
    untried = [action for action, q in enumerate(row) if q == initial and not mask[action]]
    lowest = min(row, default=0)
    for action in untried:
        row[action] = lowest - 1 - abs(lowest)

"""A policy under training. The loop treats tables and networks alike through these two."""

from collections.abc import Sequence
from random import Random

import numpy as np
from msgspec.structs import replace

from ..models.networks.layers import Arrays
from ..models.networks.network import Network
from ..models.policy import (
    Policy,
    TableDescription,
    blank_network_policy,
    copied_table,
    table_policy,
)
from ..models.spaces import Mask, State
from ..models.tables.table import TableLearner
from ..models.transitions import Transition
from .plan import NetworkPlan, TablePlan
from .spaces import actions_of, network_states, table_states


class TableAgent:
    def __init__(self, plan: TablePlan, start: Policy | None, random: Random) -> None:
        self._plan, self._random = plan, random
        env, bins = plan.environment.make(), plan.run.bins
        states = table_states(env, [bins] if isinstance(bins, int) else bins)
        self.description = TableDescription(
            actions=actions_of(env), states=states, learning=plan.learning
        )
        table = copied_table(self.description, start)
        self._learner = TableLearner(table, plan.learning)
        self.q_values = table.q_values
        self._recent: list[Transition] = []
        self._masks: dict[State, Mask] = {}

    def learn(self, transitions: Sequence[Transition]) -> float:
        """Returns the loss: for a table, the mean size of the errors."""
        run = self._plan.run
        self._masks.update({t.next_state: t.next_mask for t in transitions if t.next_mask})
        error = self._learner.learn(transitions)
        if run.replay and transitions:
            self._recent += transitions
            del self._recent[: -run.replay]
            count = run.replay_updates * len(transitions)
            self._learner.learn(self._random.choices(self._recent, k=count))
        return error

    def pace(self, progress: float) -> None:
        """Sets what depends on the share of the run that is done."""
        first, last = self._plan.learning.alpha, self._plan.run.alpha_final
        alpha = first ** (1 - progress) * min(first, last) ** progress
        self._learner.learning = replace(self._plan.learning, alpha=alpha)

    def policy(self) -> Policy:
        """A copy."""
        table = self._learner.table
        rows = {key: row.copy() for key, row in table.rows.items()}
        for key, mask in zip(table.keys(list(self._masks)), self._masks.values(), strict=True):
            sink_untried(rows.get(key, []), mask, table.initial[0])
        return table_policy(self.description, rows)

    def snapshot(self) -> Arrays:
        return {}

    def restore(self, snapshot: Arrays) -> None:
        """A table's values are all of its state."""


def sink_untried(row: list[float], mask: Mask, initial: float) -> None:
    """An action that was never legal must not win for a client that sends no mask."""
    untried = [action for action, q in enumerate(row) if q == initial and not mask[action]]
    lowest = min(row, default=0)
    for action in untried:
        row[action] = lowest - 1 - abs(lowest)


class NetworkAgent:
    def __init__(self, plan: NetworkPlan, start: Policy | None, random: Random) -> None:
        from ..models.networks.learner import DqnLearner, device_for

        self._plan = plan
        env, generator = plan.environment.make(), np.random.default_rng(random.getrandbits(63))
        states, actions = network_states(env, plan.run.frames), actions_of(env)
        policy = start or blank_network_policy(
            states, actions, plan.learning, generator, plan.design
        )
        assert isinstance(policy.values, Network)
        self.description, self._network = policy.description, policy.values
        device = device_for(self._network, plan.run.device)
        self._learner = DqnLearner(self._network, actions.count, plan.learning, generator, device)

    def q_values(self, states: Sequence[State]) -> list[list[float]]:
        return self._network.q_values(states)

    def learn(self, transitions: Sequence[Transition]) -> float:
        self._learner.learn(transitions)
        self._network = self._learner.network()
        return self._learner.loss

    def pace(self, progress: float) -> None:
        """Nothing in a network's learning depends on it."""

    def policy(self) -> Policy:
        return Policy(self.description, self._network)

    def snapshot(self) -> Arrays:
        replay = {
            f"replay.{name}": array for name, array in self._learner.replay.snapshot().items()
        }
        return self._learner.snapshot() | replay

    def restore(self, snapshot: Arrays) -> None:
        self._learner.restore(snapshot)
        self._learner.replay.restore({k.removeprefix("replay."): v for k, v in snapshot.items()})
        self._network = self._learner.network()


Agent = TableAgent | NetworkAgent

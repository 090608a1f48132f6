"""The textbook's Q-learning and SARSA: a value moves a share α towards its Bellman target."""

import math
from collections.abc import Sequence
from itertools import compress

from ..networks.layers import Arrays
from ..transitions import Transition
from .learner import TableLearner


def q_learning_value(row: list[float], step: Transition) -> float:
    """V(s′) = the best Q(s′, a) among the legal actions."""
    return max(row if step.next_mask is None else compress(row, step.next_mask))


def sarsa_value(row: list[float], step: Transition) -> float:
    """V(s′) = Q(s′, a′), for the action that was played there."""
    return q_learning_value(row, step) if step.next_action is None else row[step.next_action]


class QLearner(TableLearner):
    """Updates one transition at a time, in order."""

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        """Applies Q(s, a) += α (r + γ V(s′) − Q(s, a))."""
        rows, initial, key = self.table.rows, self.table.initial, self.table.key
        alpha, gamma, changed = self.learning.alpha, self.learning.gamma, self._changed
        value_of = sarsa_value if self.learning.algo == "sarsa" else q_learning_value
        filler = math.nan if self.table.filler is None else self.table.filler
        errors, high, low = 0.0, self.bound, -self.bound
        for step in transitions:
            target = step.reward
            if not step.terminated:
                ahead = rows.get(step.next_state if key is None else key(step.next_state), initial)
                value = value_of(ahead, step)
                target += gamma * (initial[0] if value == filler else value)
            state = step.state if key is None else key(step.state)
            row = rows.get(state)
            if row is None:
                row = rows[state] = initial.copy()
            old = row[step.action]
            error = target - old
            new = target if old == filler else old + alpha * error
            if (new > high or new < low) and abs(new) > abs(old):
                self.left_out += 1
                self.bound_hits += 1
            else:
                row[step.action] = new
            changed[state] = row
            errors += abs(error)
        self.loss = errors / (len(transitions) or 1)
        return self.loss

    def restore(self, snapshot: Arrays, replay: Sequence[Transition] = ()) -> None:
        self.learn(replay)

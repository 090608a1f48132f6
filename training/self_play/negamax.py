"""The DQN learner, for transitions that lead to the opponent's state."""

import math

from msgspec.structs import replace

from ...models.hyperparameters import NetworkLearning
from ...models.networks.dqn import DqnLearner


class NegamaxLearner(DqnLearner):
    """Q(s, a) = r − √γ max Q(s′), which is the usual target with a discount of −√γ.

    Two moves then discount by γ, as one step from a side's turn to its next does. So the policy
    keeps its own γ, and learns on from such steps when it is served.
    """

    def configure(self, learning: NetworkLearning) -> None:
        super().configure(learning)
        self.learning = replace(learning, gamma=-math.sqrt(learning.gamma))

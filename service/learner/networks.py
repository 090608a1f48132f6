"""Learning a network live. Importing this imports torch."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy

from ...models import guard
from ...models.files.packed import pack
from ...models.network import Network
from ...models.neural.dqn import DqnLearner
from ...models.policy import NetworkDescription, Policy
from ...models.transitions import Transition
from ..store.published import Values

# How long one policy's gradient steps may keep the others waiting.
TURN_SECONDS = 0.05


class LiveNetwork:
    def __init__(self, version: Policy) -> None:
        """Starts from a saved version. If that was trained, it is left only in small steps."""
        assert isinstance(version.values, Network)
        assert isinstance(version.description, NetworkDescription)
        self.policy = version
        self._proven = version.values if version.description.training else None
        self._random = np.random.default_rng()
        actions, learning = version.description.actions.count, version.description.learning
        self._learner = DqnLearner(version.values, actions, learning, self._random)

    @property
    def replay_size(self) -> int:
        return self._learner.replay.capacity

    def resume(self, served: Policy, state: bytes, replay: Sequence[Transition]) -> None:
        self.policy = served
        self._learner.restore(safetensors.numpy.load(state))
        self._learner.replay.add(replay)

    def learn(self, transitions: Sequence[Transition]) -> float:
        error = self._learner.learn(transitions, TURN_SECONDS)
        network, replay = self._learner.network(), self._learner.replay
        if self._proven is not None:
            seen = replay.state[replay.sample(min(len(replay), guard.PROBES), self._random)]
            probes = guard.probe_states(self._proven, seen, self._random)
            network = guard.small_step(self._proven, network, probes)
        self.policy = Policy(self.policy.description, network)
        return error

    def publish(self) -> Values:
        state = safetensors.numpy.save(self._learner.snapshot())
        return Values(snapshot=pack(self.policy), learner_state=state)

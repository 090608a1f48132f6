"""Learning a network live: a candidate learns at full speed. Importing this imports torch."""

import gc
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import safetensors.numpy

from ...models.files.packed import pack
from ...models.guard.rule import is_plausible
from ...models.networks.dqn_loss import shaped
from ...models.networks.layers import Array
from ...models.networks.learner import DqnLearner
from ...models.networks.network import Network
from ...models.networks.trust_region import (
    AGREEMENT,
    BLIND_AGREEMENT,
    TrustRegion,
    probe_count,
    typical_states,
)
from ...models.policy import NetworkDescription, Policy
from ...models.transitions import Transition
from ..store.published import Values

# torch's objects are here to stay, and looking through them for garbage takes a tenth of a second.
gc.freeze()


class LiveNetwork:
    def __init__(self, start: Policy, proven: Policy | None) -> None:
        """Without a proven version to stay close to, it serves every update."""
        assert isinstance(start.values, Network) and isinstance(
            start.description, NetworkDescription
        )
        self.policy = start
        self._random = np.random.default_rng()
        actions, learning = start.description.actions.count, start.description.learning
        self._learner = DqnLearner(start.values, actions, learning, self._random)
        self._probes = probe_count(start.values)
        self._typical = typical_states(proven or start, self._random)
        self._start_size = float(abs(start.values.forward(self._typical)).max())
        self._largest_reward = 0.0
        # Transitions still come in from what was served a moment ago.
        self.lately_served: deque[Policy] = deque([start], maxlen=4)
        self.stay_near(proven)

    @property
    def replay_size(self) -> int:
        return self._learner.replay.capacity

    def resume(self, state: bytes, replay: Sequence[Transition]) -> None:
        self._learner.restore(safetensors.numpy.load(state))
        self._learner.replay.add(replay)
        self._note_rewards(replay)

    def take_candidate(self, other: "LiveNetwork") -> None:
        """Learns on from where another has got to, with its replay."""
        other._learner.learning = self._learner.learning
        self._learner, self._largest_reward = other._learner, other._largest_reward

    def configure(self, policy: Policy) -> None:
        """`policy` has the same values, under other settings. The replay keeps its size."""
        assert isinstance(policy.description, NetworkDescription)
        self.policy, self._learner.learning = policy, policy.description.learning

    def stay_near(self, proven: Policy | None) -> None:
        self._steps = None
        if proven is not None:
            assert isinstance(proven.values, Network)
            agreement = AGREEMENT if proven.probes else BLIND_AGREEMENT
            self._steps = TrustRegion(
                proven.values, typical_states(proven, self._random), agreement
            )
            self._typical = self._steps.typical

    def serve(self, policy: Policy) -> None:
        self.policy = Policy(self.policy.description, policy.values)
        self.lately_served.append(self.policy)

    def candidate(self) -> Policy:
        """With a sample of the states that it has learned from."""
        return replace(
            self.policy, values=self._learner.network(), probes=self._recent()[0].tobytes()
        )

    def learn(self, transitions: Sequence[Transition], seconds: float) -> float:
        """Raises ArithmeticError, with nothing new served, if the values cannot be trusted."""
        self._note_rewards(transitions)
        with np.errstate(all="ignore"):
            error = self._learner.learn(transitions, seconds)
            candidate, (recent, illegal) = self._learner.network(), self._recent()
            largest = float(abs(candidate.forward(recent[:256])).max())
        gamma = self._learner.learning.gamma
        if not np.isfinite(error):
            raise ArithmeticError(
                f"the candidate overflowed, on rewards of up to {self._largest_reward:.3g}"
            )
        if not is_plausible(largest, self._largest_reward, gamma, self._start_size):
            raise ArithmeticError(
                f"the candidate's values reached {largest:.3g}, which rewards of up to "
                f"{self._largest_reward:.3g} cannot explain"
            )
        served = self._steps.towards(candidate, recent, illegal) if self._steps else candidate
        self.serve(Policy(self.policy.description, served))
        return error

    def publish(self) -> Values:
        state = safetensors.numpy.save(self._learner.snapshot())
        return Values(
            snapshot=pack(Policy(self.policy.description, self.policy.values)), learner_state=state
        )

    def _recent(self) -> tuple[Array, Array]:
        """Some states that were reached, and the actions that were illegal in each."""
        replay = self._learner.replay
        rows = replay.sample(min(len(replay), self._probes), self._random)
        return replay.next_state[rows], replay.next_illegal[rows]

    def _note_rewards(self, transitions: Sequence[Transition]) -> None:
        largest = np.array(max((abs(step.reward) for step in transitions), default=0))
        self._largest_reward = max(
            self._largest_reward, float(shaped(largest, self._learner.learning))
        )

"""Fitting a network to logged transitions.

With rewards there are three stages. A clone learns how likely the log's players are to take each
action. A DQN learns the values, and bootstraps only from actions that the clone finds likely, as in
discrete batch-constrained Q-learning. The result then learns to leave the players' habits only for
a gain that stands out from the DQN's own errors.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from msgspec.structs import replace

from ..models.hyperparameters import NetworkLearning
from ..models.networks.architecture import Architecture
from ..models.networks.dqn import ROUND, DqnLearner
from ..models.networks.layers import Array
from ..models.networks.network import Network
from ..models.networks.trust_region import probe_count
from ..models.policy import NetworkDescription, Policy, blank_network_policy, with_learning
from ..models.transitions import Transition
from .offline_settings import OfflineNetworkRun
from .supervised import cloning_loss, distilling_loss, fitted

# An action is likely if it is played at least this often for each time that the likeliest is.
_LIKELY = 0.05
# The share of the updates that the first stage takes, and so does the last.
_OUTER_STAGE = 0.25
# What the last stage still takes after Ctrl-C, since without it untried actions would win.
_HURRIED_UPDATES = 200
_MOST_MEASURED = 20_000


def fit_network(
    transitions: Sequence[Transition],
    start: Policy,
    run: OfflineNetworkRun,
    imitate: bool,
    progress: Callable[[float], bool],
) -> Policy:
    fit = _Fit(transitions, cast(NetworkLearning, start.description.learning), run, progress)
    if imitate:
        network = fit.clone(start, run.steps)
    elif run.behaviour_weight:
        network = fit.regularised(start)
    else:
        network = fit.q_learning(start, transitions, run.steps)
    rows = fit.random.integers(len(transitions), size=probe_count(network))
    probes = b"".join(transitions[row].state for row in rows)
    return Policy(start.description, network, probes)


class _Fit:
    def __init__(
        self,
        transitions: Sequence[Transition],
        learning: NetworkLearning,
        run: OfflineNetworkRun,
        progress: Callable[[float], bool],
    ) -> None:
        self._transitions, self._learning, self._run = transitions, learning, run
        self._states = [step.state for step in transitions]
        self._actions = np.array([step.action for step in transitions])
        self.random = np.random.default_rng(run.seed)
        self._progress, self._done, self._stopped = progress, 0, False

    def _go_on(self, updates: int = 1) -> bool:
        """Counts so many more updates, unless it has been told to stop."""
        if not self._stopped:
            self._done += updates
            self._stopped = not self._progress(min(self._done / self._run.steps, 1))
        return not self._stopped

    def clone(self, start: Policy, updates: int) -> Network:
        # This learner is only to measure the scale of the inputs.
        sample = self._transitions[:: 1 + len(self._transitions) // _MOST_MEASURED]
        learner = DqnLearner(with_learning(start, NetworkLearning(replay=len(sample))), self.random)
        if cast(NetworkLearning, start.description.learning).scaling_steps:
            learner.replay.add(sample)
            learner.measure_inputs()
        network, loss = learner.network(), cloning_loss(self._actions)
        states = network.states.stack(self._states)
        return fitted(
            network, states, loss, self._learning, updates, self.random, lambda _: self._go_on()
        )

    def q_learning(self, start: Policy, transitions: Sequence[Transition], updates: int) -> Network:
        # So that `learn` measures the inputs and the rewards, and takes a single update.
        once = replace(
            self._learning, replay=len(transitions), warm_up=0, updates_per_transition=1e-12
        )
        # In a short run the average of the weights must still leave the first ones behind.
        once = replace(
            once, average_rate=max(once.average_rate, 6 * ROUND / max(updates, 6 * ROUND))
        )
        learner, due = DqnLearner(with_learning(start, once), self.random), 1
        learner.learn(transitions)
        while self._go_on(due) and (due := min(ROUND, updates - learner.updates)) > 0:
            learner.update(due)
        return learner.network()

    def regularised(self, start: Policy) -> Network:
        steps, about = self._transitions, cast(NetworkDescription, start.description)
        outer = math.ceil(_OUTER_STAGE * self._run.steps)
        later = [step.state if step.terminated else step.next_state for step in steps]
        clone = self.clone(self._blank(about, start), outer)
        every = [True] * about.actions.count
        legal = np.array([every if step.terminated else step.next_mask or every for step in steps])
        likely = _habits(np.where(legal, clone.q_array(later), -np.inf)) >= math.log(_LIKELY)
        within = [
            replace(step, next_mask=mask) for step, mask in zip(steps, likely.tolist(), strict=True)
        ]
        critic = self.q_learning(start, within, self._run.steps - 2 * outer)

        q_values = critic.q_array(self._states)
        ahead = np.where(likely, critic.q_array(later), -np.inf).max(axis=1)
        temperature = self._run.behaviour_weight * self._usual_error(q_values, ahead)
        wanted = _held_back(q_values, _habits(clone.q_array(self._states)), temperature)
        return fitted(
            critic,
            about.states.stack(self._states),
            distilling_loss(wanted, temperature),
            self._learning,
            min(outer, _HURRIED_UPDATES) if self._stopped else outer,
            self.random,
            lambda done: self._go_on() or done < _HURRIED_UPDATES,
        )

    def _blank(self, about: NetworkDescription, start: Policy) -> Policy:
        """A trained network's values are a poor start for the chances of actions."""
        if about.training is None and not cast(Network, start.values).is_scaled:
            return start
        learning = replace(self._learning, scaling_steps=1)
        return blank_network_policy(
            about.states, about.actions, learning, self.random, Architecture()
        )

    def _usual_error(self, q_values: Array, ahead: Array) -> float:
        """The TD errors' mean size. It is never so small that float32 could not tell it."""
        steps, learning = self._transitions, self._learning
        rewards = learning.shaped(np.array([step.reward for step in steps], np.float32))
        targets = rewards + learning.gamma * ahead * [not step.terminated for step in steps]
        played = q_values[np.arange(len(steps)), self._actions]
        return max(float(abs(targets - played).mean()), 1e-3 * float(abs(played).mean()), 1e-20)


def _habits(outputs: Array) -> Array:
    """From a clone's outputs, the logarithm of each action's chance over the likeliest one's."""
    habits: Array = outputs - outputs.max(axis=1, keepdims=True)
    return habits


def _held_back(q_values: Array, habits: Array, temperature: float) -> Array:
    """Q + T log π, whose best action is that of Q regularised towards the habits π.

    An unlikely action's value is a guess, so it never counts as better than the best likely one.
    """
    scores = q_values + temperature * habits
    likely = habits >= math.log(_LIKELY)
    best = np.where(likely, scores, -np.inf).max(axis=1, keepdims=True)
    return np.where(likely, scores, np.minimum(scores, best + temperature * habits))

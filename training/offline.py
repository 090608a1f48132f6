"""Learning from logged transitions alone, staying close to what the log shows."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from ..models.errors import Invalid
from ..models.guard.returns import magnitude
from ..models.hyperparameters import NetworkLearning
from ..models.networks.architecture import Architecture, image_shape
from ..models.networks.trust_region import probe_count
from ..models.policy import (
    Description,
    Policy,
    TableDescription,
    blank_network_policy,
    with_learning,
)
from ..models.served_settings import live_settings
from ..models.transitions import Transition
from .offline_settings import OfflineRun
from .offline_tables import fit_table
from .plan import applied

# Is told the share of the run that is done, and says whether to go on.
Progress = Callable[[float], bool]

_NETWORK_DEFAULTS = {"learning_rate": 1e-3, "average_rate": 0.02}


def settings_for(
    transitions: Sequence[Transition],
    description: Description,
    start: Policy | None,
    chosen: Mapping[str, Any],
) -> list[Any]:
    """The run's, the learning settings and, for a new network, its design."""
    parts = [OfflineRun(), description.learning]
    if isinstance(description, TableDescription):
        if applied(parts, [chosen])[1].algo == "planning":
            return applied(parts, [chosen])
        # Enough passes for a reward to travel back along a long episode.
        steps = max(5 * len(transitions), min(2_000_000, 2000 * len(transitions)))
        return applied(parts, [{"steps": steps, "alpha": 0.1 if start else 0.5}, chosen])
    scaled = {"conservatism": _conservatism(transitions, description.learning.gamma)}
    if start:
        return applied(parts, [_NETWORK_DEFAULTS, scaled, chosen])
    if image_shape(description.states) is None:  # the log's own policy may be done with scaling
        scaled["scaling_steps"] = NetworkLearning().scaling_steps
    return applied([*parts, Architecture()], [_NETWORK_DEFAULTS, scaled, chosen])


def learn_from(
    transitions: Sequence[Transition],
    description: Description,
    start: Policy | None,
    chosen: Mapping[str, Any],
    progress: Progress,
) -> Policy:
    """`description` gives the spaces and the settings to begin with."""
    run, learning, *design = settings_for(transitions, description, start, chosen)
    if isinstance(description, TableDescription):
        if learning.algo != "planning" and run.steps < len(transitions):
            raise Invalid(
                f"a table takes whole passes over the log, so at least {len(transitions):,}",
                "steps",
            )
        described = replace(description, learning=learning)
        policy = fit_table(transitions, described, start, run, progress)
    else:
        random = np.random.default_rng(run.seed)
        start = start or blank_network_policy(
            description.states, description.actions, learning, random, *design
        )
        policy = _network(transitions, start, learning, run, progress)
    largest = max(abs(step.reward) for step in transitions)
    learned = replace(
        policy.description,
        learning=replace(live_settings(policy.description.learning, largest), paused=False),
        environment=description.environment,
        environment_options=description.environment_options,
        evaluation=None,
        training={
            "transitions": len(transitions),
            "largest_reward": largest,
            "rewards": sorted(set(map(magnitude, {step.reward for step in transitions}))),
            "settings": asdict(run),
        },
    )
    return Policy(learned, policy.values, policy.probes)


def _conservatism(transitions: Sequence[Transition], gamma: float) -> float:
    """A hundredth of a typical value. Much more, and the network copies the log's habits."""
    episodes = sum(step.terminated or step.truncated for step in transitions)
    horizon = min(len(transitions) / max(episodes, 1), 1 / max(1 - gamma, 1e-3))
    return min(1.0, fmean(abs(step.reward) for step in transitions) * horizon / 100)


def _network(
    transitions: Sequence[Transition],
    start: Policy,
    learning: NetworkLearning,
    run: OfflineRun,
    progress: Progress,
) -> Policy:
    from ..models.networks.dqn import ROUND, DqnLearner

    random, whole = np.random.default_rng(run.seed), replace(learning, replay=len(transitions))
    learner = DqnLearner(with_learning(start, whole), random)
    learner.replay.add(transitions)
    if learning.scaling_steps:
        learner.measure_inputs()
    while learner.updates < run.steps:
        learner.update(min(ROUND, run.steps - learner.updates))
        if not progress(learner.updates / run.steps):
            break
    probes = learner.replay.state[learner.replay.sample(probe_count(start.values), random)]
    description = replace(start.description, learning=learning)
    return Policy(description, learner.network(), probes.tobytes())

"""Learning from logged transitions alone, staying close to what the log shows."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean, median
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from ..models.errors import Invalid
from ..models.guard.returns import magnitude
from ..models.hyperparameters import NetworkLearning
from ..models.networks.architecture import Architecture, image_shape
from ..models.policy import (
    Description,
    Policy,
    TableDescription,
    blank_network_policy,
    is_frozen,
    with_learning,
)
from ..models.served_settings import live_settings
from ..models.transitions import Transition
from .imitation import imitate_table, live_imitation
from .offline_settings import OfflineNetworkRun, OfflineRun
from .offline_tables import fit_table
from .plan import applied

# Is told the share of the run that is done, and says whether to go on.
Progress = Callable[[float], bool]


def settings_for(
    transitions: Sequence[Transition],
    description: Description,
    start: Policy | None,
    chosen: Mapping[str, Any],
    imitate: bool = False,
) -> list[Any]:
    """The run's, the learning settings and, for a new network, its design."""
    if isinstance(description, TableDescription):
        parts = [OfflineRun(), description.learning]
        if imitate or applied(parts, [chosen])[1].algo == "planning":
            return applied(parts, [chosen])
        # Enough passes for a reward to travel back along a long episode.
        steps = max(5 * len(transitions), min(2_000_000, 2000 * len(transitions)))
        return applied(parts, [{"steps": steps, "alpha": 0.1 if start else 0.5}, chosen])
    parts = [OfflineNetworkRun(), description.learning]
    defaults: dict[str, Any] = {"learning_rate": 1e-3, "average_rate": 0.02}
    if "conservatism" in chosen:
        defaults["behaviour_weight"] = 0
    elif not start:
        defaults |= {"learning_rate": 2e-3, "batch_size": 256, "steps": 6000}
    if imitate:
        defaults["steps"] = 3000
    else:
        defaults["conservatism"] = _conservatism(transitions, description.learning.gamma)
    if start:
        return applied(parts, [defaults, chosen])
    defaults["normalize_values"] = True
    if image_shape(description.states) is None:  # the log's own policy may be done with scaling
        defaults["scaling_steps"] = NetworkLearning().scaling_steps
    return applied([*parts, Architecture()], [defaults, chosen])


def learn_from(
    transitions: Sequence[Transition],
    description: Description,
    start: Policy | None,
    chosen: Mapping[str, Any],
    progress: Progress,
    imitate: bool = False,
) -> Policy:
    """`description` gives the spaces and the settings to begin with."""
    run, learning, *design = settings_for(transitions, description, start, chosen, imitate)
    if not isinstance(description, TableDescription):
        from .offline_networks import fit_network

        if is_frozen(description):
            raise Invalid("it is a frozen module, which has no weights left to change", "--init")
        random = np.random.default_rng(run.seed)
        start = start or blank_network_policy(
            description.states, description.actions, learning, random, *design
        )
        policy = fit_network(transitions, with_learning(start, learning), run, imitate, progress)
    elif imitate:
        policy = imitate_table(transitions, replace(description, learning=learning), start)
        progress(1)
    elif learning.algo != "planning" and run.steps < len(transitions):
        raise Invalid(
            f"a table takes whole passes over the log, so at least {len(transitions):,}", "steps"
        )
    else:
        described = replace(description, learning=learning)
        policy = fit_table(transitions, described, start, run, progress)
    record: dict[str, Any] = {"transitions": len(transitions), "settings": asdict(run)}
    if imitate:
        live = live_imitation(learning)
        record["imitated"] = True
    else:
        rewards = {step.reward for step in transitions}
        largest = max(map(abs, rewards))
        live = live_settings(learning, largest)
        record |= {"largest_reward": largest, "rewards": sorted(set(map(magnitude, rewards)))}
    learned = replace(
        policy.description,
        learning=replace(live, paused=False),
        environment=description.environment,
        environment_options=description.environment_options,
        evaluation=None,
        training=record,
    )
    return Policy(learned, learned.adopt(policy.values), policy.probes)


def _conservatism(transitions: Sequence[Transition], gamma: float) -> float:
    """3% of a typical value. Much more, and the DQN only copies the log's habits."""
    episodes = sum(step.terminated or step.truncated for step in transitions)
    horizon = min(len(transitions) / max(episodes, 1), 1 / max(1 - gamma, 1e-3))
    sizes = [abs(step.reward) for step in transitions]
    # Large rewards are learned in units of a usual one.
    unit = max(1, median([size for size in sizes if size] or [1]))
    return 0.03 * min(100, fmean(sizes) / unit * horizon)

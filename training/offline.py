"""Learning from logged transitions alone, staying close to what the log shows."""

from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from ..models.designs import Design
from ..models.hyperparameters import NetworkLearning, TableLearning
from ..models.live import live_settings
from ..models.network import Network
from ..models.policy import (
    Description,
    Policy,
    TableDescription,
    blank_network_policy,
    copied_table,
    table_policy,
)
from ..models.small_steps import probe_count
from ..models.spaces import Numbers
from ..models.table import Table, TableLearner
from ..models.transitions import Transition
from .agents import sink_untried
from .plan import applied
from .settings import OfflineRun

Progress = Callable[[float], None]

_FINAL_ALPHA = 0.01
_NETWORK_DEFAULTS = {"conservatism": 1.0, "learning_rate": 1e-3, "average_rate": 0.02}


def learn_from(
    transitions: Sequence[Transition],
    description: Description,
    start: Policy | None,
    chosen: Mapping[str, Any],
    progress: Progress,
) -> Policy:
    """`description` gives the spaces and the settings to begin with. Progress runs from 0 to 1."""
    if isinstance(description, TableDescription):
        # Enough passes for a reward to travel back along a long episode.
        steps = max(5 * len(transitions), min(2_000_000, 2000 * len(transitions)))
        defaults = {"steps": steps, "alpha": 0.1 if start else 0.5}
        run, tabular = applied([OfflineRun(), description.learning], [defaults, chosen])
        policy = _table(transitions, replace(description, learning=tabular), start, run, progress)
    else:
        parts = [OfflineRun(), description.learning, *([] if start else [Design()])]
        run, learning, *design = applied(parts, [_NETWORK_DEFAULTS, chosen])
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
        training={"transitions": len(transitions), "settings": asdict(run)},
    )
    return Policy(learned, policy.values, policy.probes)


def _table(
    transitions: Sequence[Transition],
    description: TableDescription,
    start: Policy | None,
    run: OfflineRun,
    progress: Progress,
) -> Policy:
    """Only actions that the log tried are bootstrapped from, or preferred in the end."""
    learning: TableLearning = description.learning
    table = copied_table(description, start)
    known = set(table.rows)
    tried: dict[str, list[bool]] = {}
    for key, step in zip(
        table.keys([step.state for step in transitions]), transitions, strict=True
    ):
        table.rows.setdefault(key, table.initial.copy())
        tried.setdefault(key, [key in known] * len(table.initial))[step.action] = True
    steps = [_within(step, table, tried) for step in reversed(transitions)]
    # A state that the log only ever arrives in is taken to go on as badly as any.
    initial, worst = table.initial, min(0, *(step.reward for step in transitions))
    table.initial = [worst / max(1 - learning.gamma, 0.01)] * len(initial)
    learner, random = TableLearner(table, learning), Random(run.seed)
    passes = max(1, run.steps // len(steps))
    for done in range(passes):
        fallen = (min(_FINAL_ALPHA, learning.alpha) / (learning.alpha or 1)) ** (done / passes)
        learner.learning = replace(learning, alpha=learning.alpha * fallen)
        if done == 1:  # the first pass runs backwards, which carries rewards furthest
            random.shuffle(steps)
        learner.learn(steps)
        progress((done + 1) / passes)
    for key, mask in tried.items():
        sink_untried(table.rows[key], mask, initial[0])
    return table_policy(description, table.rows)


def _within(step: Transition, table: Table, tried: dict[str, list[bool]]) -> Transition:
    mask = None if step.terminated else tried.get(table.keys([step.next_state])[0])
    if mask and step.next_mask:
        mask = [one and other for one, other in zip(mask, step.next_mask, strict=True)]
    return replace(step, next_mask=mask) if mask and any(mask) else step


def _network(
    transitions: Sequence[Transition],
    start: Policy,
    learning: NetworkLearning,
    run: OfflineRun,
    progress: Progress,
) -> Policy:
    from ..models.neural.dqn import DqnLearner

    assert isinstance(start.values, Network) and isinstance(start.description.states, Numbers)
    random, states = np.random.default_rng(run.seed), start.description.states
    whole = replace(learning, replay=len(transitions))
    learner = DqnLearner(start.values, start.description.actions.count, whole, random)
    learner.replay.add(transitions)
    if start.description.training is None and learning.scaling_steps:
        learner.measure_inputs()
    for done in range(0, run.steps, 200):
        learner.update(min(200, run.steps - done))
        progress(done / run.steps)
    probes = learner.replay.state[learner.replay.sample(probe_count(start.values), random)]
    description = replace(start.description, learning=learning, states=states)
    return Policy(description, learner.network(), probes.tobytes())

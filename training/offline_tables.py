"""Fitting a table to logged transitions."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from random import Random
from statistics import fmean
from typing import cast

from msgspec.structs import replace

from ..models.exploration import greedy
from ..models.hyperparameters import TableLearning
from ..models.policy import Policy, TableDescription, copied_rows, table_policy
from ..models.tables.planning import Planner
from ..models.tables.q_learning import QLearner
from ..models.tables.table import Table
from ..models.transitions import Transition
from .cautious_tables import lucky_actions
from .learners import sink_untried
from .offline_settings import OfflineRun

_FINAL_ALPHA = 0.01
# Fewer steps than this cannot speak for themselves against the rest of the log.
_FEWEST_STEPS = 5

# By a step's place in the log.
Anchors = dict[int, tuple[float, Transition]]


def fit_table(
    transitions: Sequence[Transition],
    description: TableDescription,
    start: Policy | None,
    run: OfflineRun,
    go_on: Callable[[float], bool],
) -> Policy:
    """Only actions that the log tried are bootstrapped from, or preferred in the end."""
    learning: TableLearning = description.learning
    # No bound on its values: the log is all that is known of the rewards.
    policy = table_policy(replace(description, training=None), copied_rows(start))
    table, old = cast(Table, policy.values), start.rows if start else {}
    anchors = _anchors(transitions, table, learning.gamma)
    tried: dict[str, list[bool]] = {}
    for key, step in zip(
        table.keys([step.state for step in transitions]), transitions, strict=True
    ):
        table.rows.setdefault(key, table.initial.copy())
        tried.setdefault(key, [False] * len(table.initial))[step.action] = True
    for key in tried.keys() & old.keys():
        if not tried[key][greedy(old[key])]:  # the log says nothing against what it preferred
            tried[key] = [True] * len(table.initial)
    # A state that the log only ever arrives in is taken to go on as badly as any.
    initial, worst = table.initial, min(0, *(step.reward for step in transitions))
    table.initial = [worst / max(1 - learning.gamma, 0.01)] * len(initial)
    # What it starts from has its own defence against luck, in the anchors.
    lucky = {} if start else lucky_actions(transitions, table, learning.gamma)
    trusted = tried | {
        key: [was and action not in some for action, was in enumerate(tried[key])]
        for key, some in lucky.items()
    }
    steps = [_within(step, table, trusted) for step in transitions]
    fitting = _plan if learning.algo == "planning" else _pass_over
    for done in fitting(policy, steps, anchors, run):
        if not go_on(done):
            break
    for key, some in lucky.items():
        row = table.rows[key]
        best = row[greedy(row, trusted[key])]
        for action, short in some.items():
            row[action] = min(row[action], best - short)
    for key, mask in tried.items():
        if key in old:
            _keep_behind(table.rows[key], mask, max(old[key]))
        else:
            sink_untried(table.rows[key], mask, initial[0])
    return table_policy(description, table.rows)


def _plan(
    policy: Policy, steps: list[Transition], anchors: Anchors, run: OfflineRun
) -> Iterator[float]:
    """An old value counts for as many tries as make the log's worth its trust in them."""
    keys = cast(Table, policy.values).keys([step.state for step in steps])
    old_tries: dict[tuple[str, int], float] = defaultdict(float)
    for at, (trust, _) in anchors.items():
        old_tries[keys[at], steps[at].action] += min(1 / max(trust, 1e-9) - 1, 1e6)
    planner = Planner(
        policy, lambda *pair: old_tries.get(pair, 0), tolerance=1e-7, sweeps=run.steps
    )
    planner.learn(steps, 0)
    while planner.has_work:
        yield 1 - planner.sweeps_left / run.steps
        planner.work(0.5)
    yield 1


def _pass_over(
    policy: Policy, steps: list[Transition], anchors: Anchors, run: OfflineRun
) -> Iterator[float]:
    learner, random = QLearner(policy), Random(run.seed)
    learning, passes = learner.learning, run.steps // len(steps)
    # The first pass runs backwards, which carries rewards furthest.
    order = [(step, *anchors.get(at, (1, step))) for at, step in enumerate(steps)][::-1]
    for done in range(passes):
        fallen = (min(_FINAL_ALPHA, learning.alpha) / (learning.alpha or 1)) ** (done / passes)
        learner.learning = replace(learning, alpha=learning.alpha * fallen)
        if done == 1:
            random.shuffle(order)
        learner.learn(
            [new if trust == 1 or random.random() < trust else kept for new, trust, kept in order]
        )
        yield (done + 1) / passes


def _keep_behind(row: list[float], tried: list[bool], old_best: float) -> None:
    """Where the tried actions have fallen, the others fall as far, or they would win untried."""
    fall = max(0.0, old_best - row[greedy(row, tried)])
    row[:] = [q if was else q - fall for q, was in zip(row, tried, strict=True)]


def _within(step: Transition, table: Table, tried: dict[str, list[bool]]) -> Transition:
    mask = None if step.terminated else tried.get(table.keys([step.next_state])[0])
    if mask and step.next_mask:
        mask = [one and other for one, other in zip(mask, step.next_mask, strict=True)]
    return replace(step, next_mask=mask) if mask and any(mask) else step


def _anchors(steps: Sequence[Transition], table: Table, gamma: float) -> Anchors:
    """For steps from states that the table knows: how far to trust each, and what stands in for it.

    A few noisy steps must not overrule a value that many were needed for. Noise is the variance
    among the errors of one state and action, and doubt is what is left of the errors beyond that.
    A stand-in pulls back to the old value.
    """
    groups: dict[tuple[str, int], dict[int, float]] = defaultdict(dict)
    keys = table.keys([step.state for step in steps])
    for at, (key, step) in enumerate(zip(keys, steps, strict=True)):
        if key in table.rows:
            ahead = [0.0] if step.terminated else table.row(step.next_state)[0]
            best = ahead[0 if step.terminated else greedy(ahead, step.next_mask)]
            groups[key, step.action][at] = step.reward + gamma * best - table.rows[key][step.action]
    means = [(errors, fmean(errors.values())) for errors in groups.values()]
    count = sum(map(len, groups.values()))
    within = sum((error - mean) ** 2 for errors, mean in means for error in errors.values())
    if not within:
        return {}
    noise = within / (count - len(groups))
    between = sum(len(errors) * mean**2 for errors, mean in means)
    doubt = max(0.0, between - len(groups) * noise) / count
    anchors: Anchors = {}
    for (key, action), errors in groups.items():
        trust = _trust(list(errors.values()), noise, doubt)
        old = Transition(steps[min(errors)].state, action, table.rows[key][action], terminated=True)
        anchors |= dict.fromkeys(errors, (trust, old))
    return anchors


def _trust(errors: list[float], noise: float, doubt: float) -> float:
    """n / (n + noise / doubt): by the whole log's figures or, if they say more, by its own."""
    count, mean = len(errors), fmean(errors)
    # The whole log's noise counts as two more steps. Doubt is what passes 3 standard errors.
    own_noise = (sum((error - mean) ** 2 for error in errors) + 2 * noise) / (count + 1)
    own_doubt = max(0.0, mean**2 - 9 * own_noise / count) if count >= _FEWEST_STEPS else 0.0
    return max(
        count * doubt / (count * doubt + noise), count * own_doubt / (count * own_doubt + own_noise)
    )

"""The training loop: play, learn, evaluate, keep the best."""

from collections.abc import Callable
from random import Random
from statistics import fmean
from typing import Any, cast

import msgspec
import numpy as np

from ..models.exploration import epsilon_at
from ..models.hyperparameters import TableLearning
from ..models.policy import Policy, TableDescription, blank_network_policy, table_policy
from ..models.table import Table, TableLearner
from .environments import Game, actions_of, network_states, table_states
from .evaluation import Evaluator, summarise, surely_at_least
from .plan import Plan
from .players import Players


def train(plan: Plan, progress: Callable[[int, float | None], None]) -> Policy:
    envs = [plan.environment.make() for _ in range(16)]
    actions, random = actions_of(envs[0]), Random(plan.seed)
    learner: Any
    if isinstance(plan.learning, TableLearning):
        blank = TableDescription(
            actions=actions, states=table_states(envs[0]), learning=plan.learning
        )
        policy = table_policy(blank, {})
        learner = TableLearner(cast(Table, policy.values), plan.learning)
    else:
        from ..models.neural.dqn import DqnLearner

        generator = np.random.default_rng(plan.seed)
        policy = blank_network_policy(network_states(envs[0]), actions, plan.learning, generator)
        learner = DqnLearner(cast(Any, policy.values), actions.count, plan.learning, generator)
    players = Players([Game(env, policy.description.states.read) for env in envs], random)
    evaluator, steps, best, best_score = Evaluator(plan.environment), 0, policy, -np.inf
    while steps < plan.steps:
        until = min(steps + plan.evaluate_every, plan.steps)
        while steps < until:
            epsilon = epsilon_at(plan.learning, steps)
            transitions = [
                t for _ in range(4) for t in players.play(policy.values.q_values, epsilon)
            ]
            learner.learn(transitions)
            steps += len(transitions)
            if not isinstance(learner, TableLearner):
                policy = Policy(policy.description, learner.network())
        score = fmean(evaluator.returns(policy, range(2**31, 2**31 + 8)))
        progress(steps, score)
        if score >= best_score or isinstance(policy.values, Table):
            best, best_score = policy, score
        target, more = plan.target, range(2**32, 2**32 + 64)
        if target and score >= target and surely_at_least(evaluator.returns(policy, more), target):
            best = policy
            break
    live = {"epsilon": 0.0, "epsilon_decay": "constant"}
    live |= (
        {"alpha": 0.01}
        if isinstance(best.values, Table)
        else {"warm_up": 0, "scaling_steps": 0, "replay": 20_000}
    )
    description = msgspec.structs.replace(
        best.description,
        learning=msgspec.structs.replace(plan.learning, **live),
        environment=plan.environment.id,
        evaluation=summarise(evaluator.returns(best, range(2**33, 2**33 + 100))),
        training={"steps": steps, "seed": plan.seed},
    )
    return Policy(description, best.values)

"""Trained tables against value iteration, and the training loop against bare environment steps."""

import random
import time
from statistics import median
from typing import Any

import gymnasium
import numpy as np

from qloop.models.policy import Policy
from qloop.training.gridworld import ENDINGS, GridWorld
from qloop.training.loop import Training
from qloop.training.plan import plan_for

ENVIRONMENTS = ["GridWorld-v0", "Taxi-v4", "CliffWalking-v1", "FrozenLake-v1", "FrozenLake8x8-v1"]
SEEDS = range(1, 6)


def dynamics(env_id: str) -> tuple[Any, Any, Any]:
    """Each (state, action)'s chances of going on to each state, its mean reward, and the starts."""
    env: Any = gymnasium.make(env_id).unwrapped
    states, actions = env.observation_space.n, env.action_space.n
    onward, rewards = np.zeros((states, actions, states)), np.zeros((states, actions))
    for state, action in np.ndindex(states, actions):
        if isinstance(env, GridWorld):
            cell = env.leads_to[state][action]
            outcomes = [(1, cell, ENDINGS.get(cell, 0), cell in ENDINGS)]
        else:
            outcomes = env.P[state][action]
        for chance, next_state, reward, terminated in outcomes:
            rewards[state, action] += chance * reward
            onward[state, action, next_state] += chance * (not terminated)
    if isinstance(env, GridWorld):
        return onward, rewards, np.isin(range(states), env.starts) / len(env.starts)
    return onward, rewards, env.initial_state_distrib


def shortfall(policy: Policy) -> float:
    """How far the policy's exact discounted return is below the best possible, as a share."""
    onward, rewards, starts = dynamics(str(policy.description.environment))
    gamma, states = policy.description.learning.gamma, np.arange(len(starts))

    def exact_return(actions: Any) -> float:
        flow = np.eye(len(states)) - gamma * onward[states, actions]
        return float(starts @ np.linalg.solve(flow, rewards[states, actions]))

    q_values, before = rewards, np.inf
    while abs(q_values - before).max() > 1e-10:
        q_values, before = rewards + gamma * onward @ q_values.max(axis=1), q_values
    best = exact_return(q_values.argmax(axis=1))
    learned = np.argmax(policy.values.q_values([str(state) for state in states]), axis=1)
    return (best - exact_return(learned)) / abs(best)


def bare_seconds(env_id: str, steps: int) -> float:
    env = gymnasium.make(env_id)
    actions = random.choices(range(env.action_space.n), k=steps)
    env.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.perf_counter() - began


def main() -> None:
    print("| Environment | Steps | Worst shortfall | µs a step: training | bare | Ratio |")
    for env_id in ENVIRONMENTS:
        shortfalls, training_times, bare_times = [], [], []
        for seed in SEEDS:
            training = Training(plan_for(env_id, "table", {"seed": seed}))
            training.run(lambda _: None, lambda: False)
            shortfalls.append(shortfall(training.outcome().policy))
            training_times.append(training.seconds / training.steps * 1e6)
            bare_times.append(bare_seconds(env_id, 100_000) * 10)
        ours, bare = median(training_times), median(bare_times)
        figures = f"{max(shortfalls):.1%} | {ours:.1f} | {bare:.1f} | {ours / bare:.2f}"
        print(f"| {env_id} | {training.steps:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

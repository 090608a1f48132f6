"""One timed training run: `solve LIBRARY ENV SEED [FILE.zip]` prints a line of JSON.

Every library is evaluated and stopped by qloop's own rule, and then judged on fresh episodes.
"""

import importlib
import json
import sys
import time
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import numpy as np

from qloop.training.environments import Environment
from qloop.training.evaluation import Evaluator, Selection
from qloop.training.settings import Run

MODULES = {"qloop": "qloop.models.networks.dqn", "SB3": "stable_baselines3", "SBX": "sbx"}
JUDGED_ON = range(10**6, 10**6 + 200)

# The values of RL Baselines3 Zoo's hyperparams/dqn.yml.
_NAMES = ["learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"]
_NAMES += ["target_update_interval", "train_freq", "gradient_steps"]
_NAMES += ["exploration_fraction", "exploration_final_eps"]
ZOO = {
    "CartPole-v1": (50_000, [2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04]),
    "Acrobot-v1": (100_000, [6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1]),
    "MountainCar-v0": (120_000, [4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07]),
}


def with_qloop(env: str, seed: int) -> Any:
    from qloop.training.loop import Training
    from qloop.training.plan import plan_for

    training = Training(plan_for(env, "dqn", {"seed": seed}))
    training.run(lambda _: None, lambda: False)
    return lambda: training.outcome().policy


def zoo_policy(library: Any, env: str, seed: int) -> Any:
    """An untrained `model`, as a policy that qloop can evaluate."""
    settings = dict(zip(_NAMES, ZOO[env][1], strict=True), policy_kwargs={"net_arch": [256, 256]})
    model = library.DQN("MlpPolicy", Environment(env).make(), seed=seed, **settings)

    def q_values(states: list[Any]) -> Any:
        # Always 32 rows, so that JAX compiles the prediction once.
        actions = model.predict(np.resize(states, (32, len(states[0]))), deterministic=True)[0]
        return np.eye(3)[actions[: len(states)]].tolist()

    return SimpleNamespace(
        description=SimpleNamespace(states=SimpleNamespace(read=np.array)),
        values=SimpleNamespace(q_values=q_values),
        model=model,
    )


def with_peer(library: Any, env: str, seed: int) -> Any:
    policy, game = zoo_policy(library, env, seed), Environment(env).make()
    selection = Selection(Evaluator(Environment(env)).returns, game.spec.reward_threshold, seed)

    def goes_on(*_: Any) -> bool:
        if policy.model.num_timesteps % Run().evaluate_every == 0:
            selection.consider(policy)
        return selection.confirmed is None

    policy.model.learn(ZOO[env][0], goes_on)
    return lambda: policy


def main(name: str, env: str, seed: str, file: str | None = None) -> None:
    began = time.perf_counter()
    library = importlib.import_module(MODULES[name])
    imported = time.perf_counter()
    kept = with_qloop(env, int(seed)) if name == "qloop" else with_peer(library, env, int(seed))
    seconds = time.perf_counter() - imported
    if file:
        kept().model.save(file)
    score = fmean(Evaluator(Environment(env)).returns(kept(), JUDGED_ON))
    solved = score >= Environment(env).make().spec.reward_threshold
    figures = {"imports": imported - began, "seconds": seconds, "score": score, "solved": solved}
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`minatar_score LIBRARY ENV SEED SECONDS`: trains for that processor time, and prints JSON.

Each library's last policy is judged, greedily and on the same fresh episodes.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import DtypeObservation

from qloop.training.environments import Environment
from qloop.training.evaluation import Evaluator

from .solve import JUDGED_ON

# RL Baselines3 Zoo has no settings for MinAtar. These suit a run of a minute or so.
SB3_SETTINGS = {
    "learning_rate": 1e-3,
    "batch_size": 32,
    "buffer_size": 100_000,
    "learning_starts": 2000,
    "train_freq": 4,
    "target_update_interval": 1000,
    "exploration_final_eps": 0.05,
}
_EXPLORING_STEPS, _ENDLESS = 10_000, 10**8


def with_qloop(env: str, seed: int, spent: Callable[[], bool]) -> tuple[Any, int]:
    from qloop.training.loop import Training
    from qloop.training.plan import plan_for

    training, kept = Training(plan_for(env, "dqn", {"seed": seed, "steps": _ENDLESS})), []
    training.run(lambda _: None, spent, kept.append)
    return kept[-1], training.steps


def with_sb3(env: str, seed: int, spent: Callable[[], bool]) -> tuple[Any, int]:
    from stable_baselines3 import DQN
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class Convolution(BaseFeaturesExtractor):
        """With a hidden layer of 128 this is MinAtar's usual network, and qloop's too."""

        def __init__(self, space: Any) -> None:
            super().__init__(space, 16 * 8 * 8)
            self.convolution = torch.nn.Conv2d(space.shape[2], 16, 3)

        def forward(self, states: torch.Tensor) -> torch.Tensor:
            return self.convolution(states.permute(0, 3, 1, 2)).relu().flatten(1)

    model = DQN(
        "MlpPolicy",
        DtypeObservation(Environment(env).make(), np.float32),
        seed=seed,
        policy_kwargs={"features_extractor_class": Convolution, "net_arch": [128]},
        exploration_fraction=_EXPLORING_STEPS / _ENDLESS,
        **SB3_SETTINGS,
    )
    model.learn(_ENDLESS, lambda *_: not spent())

    def q_values(states: list[Any]) -> Any:
        return model.q_net(torch.from_numpy(np.array(states, np.float32))).tolist()

    policy = SimpleNamespace(
        description=SimpleNamespace(states=SimpleNamespace(read=np.array)),
        values=SimpleNamespace(q_values=q_values),
    )
    return policy, model.num_timesteps


def main(name: str, env: str, seed: str, seconds: str) -> None:
    import stable_baselines3  # noqa: F401 (so that neither pays for the imports)

    Environment(env).make()
    until = time.process_time() + float(seconds)
    train = with_qloop if name == "qloop" else with_sb3
    policy, steps = train(env, int(seed), lambda: time.process_time() > until)
    score = fmean(Evaluator(Environment(env)).returns(policy, JUDGED_ON[:100]))
    print(json.dumps({"score": score, "steps": steps}))


if __name__ == "__main__":
    main(*sys.argv[1:])

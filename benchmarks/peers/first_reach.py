"""`first_reach ENV SEED GOAL EVERY`: Stable-Baselines3's steps until its greedy return is GOAL."""

import math
import sys
from statistics import fmean
from typing import Any

import stable_baselines3

from qloop.training.environments import Environment
from qloop.training.evaluation import Evaluator

from .solve import JUDGED_ON, ZOO, zoo_policy


def main(env: str, seed: str, goal: str, every: str) -> None:
    policy, evaluator = zoo_policy(stable_baselines3, env, int(seed)), Evaluator(Environment(env))

    def goes_on(*_: Any) -> bool:
        if policy.model.num_timesteps % int(every):
            return True
        return fmean(evaluator.returns(policy, JUDGED_ON[:30])) < float(goal)

    steps = policy.model.learn(ZOO[env][0], goes_on).num_timesteps
    print(steps if steps < ZOO[env][0] else math.inf)


if __name__ == "__main__":
    main(*sys.argv[1:])

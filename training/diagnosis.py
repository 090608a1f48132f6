"""Noticing that a run has diverged or learned nothing, and naming the likely cause."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..models.errors import Invalid
from ..models.exploration import epsilon_at
from ..models.guard.bounds import is_plausible
from ..models.guard.returns import magnitude
from .plan import NetworkPlan, Plan, TablePlan


@dataclass
class Signs:
    """What the run has seen."""

    lowest_reward: float = math.inf
    highest_reward: float = -math.inf
    diverged: bool = False
    # One reward of each magnitude.
    rewards: dict[float, float] = field(default_factory=dict)

    @property
    def largest_reward(self) -> float:
        return max(self.highest_reward, -self.lowest_reward, 0)

    def saw(self, rewards: Sequence[float]) -> None:
        if not math.isfinite(sum(rewards)):
            raise Invalid("the environment gave a reward that is not a finite number")
        if rewards:
            self.lowest_reward = min(self.lowest_reward, min(rewards))
            self.highest_reward = max(self.highest_reward, max(rewards))
            self.rewards |= {magnitude(reward): reward for reward in set(rewards)}


def _largest_reward(plan: Plan, signs: Signs) -> float:
    return float(plan.learning.shaped(np.float64(signs.largest_reward)))


def has_diverged(plan: Plan, signs: Signs, largest_value: float) -> bool:
    """Whether the values are far beyond anything that the rewards could add up to."""
    start = abs(getattr(plan.learning, "initial_value", 0))
    return not is_plausible(largest_value, _largest_reward(plan, signs), plan.learning.gamma, start)


def diagnose(plan: Plan, signs: Signs, steps: int, learned: bool) -> str | None:
    if learned and not signs.diverged:
        return None
    causes = list(_causes(plan, signs, steps)) or [f"{steps:,} steps may be too few: raise --steps"]
    verdict = (
        f"The values diverged at step {steps:,}, so the run was stopped."
        if signs.diverged
        else "The policy seems to have learned nothing: it is not clearly better than chance."
    )
    return "\n- ".join([f"{verdict} Likely causes:", *causes])


def _causes(plan: Plan, signs: Signs, steps: int) -> Iterator[str]:
    learning = plan.learning
    if signs.lowest_reward == signs.highest_reward == 0:
        yield "every reward was 0: reward some progress too, or explore for longer"
    if learning.exploration == "epsilon" and (epsilon := epsilon_at(learning, steps)) > 0.5:
        yield f"epsilon never fell: it is still {epsilon:.2g}; lower epsilon_steps, or let it decay"
    if learning.epsilon == 0:
        yield "epsilon is 0, so nothing new was ever tried"
    if learning.gamma < 0.5:
        yield f"gamma is {learning.gamma:g}, so later rewards hardly count: try 0.99"
    if isinstance(plan, TablePlan):
        if plan.learning.alpha < 0.001:
            yield f"alpha is {plan.learning.alpha:g}, so the values hardly move"
    else:
        yield from _network_causes(plan, signs, steps)


def _network_causes(plan: NetworkPlan, signs: Signs, steps: int) -> Iterator[str]:
    learning = plan.learning
    updates = max(steps - learning.warm_up, 0) * learning.updates_per_transition
    lag = learning.target_every / learning.target_rate
    if steps <= learning.warm_up:
        yield f"it ended before the warm_up of {learning.warm_up:,} steps did"
    elif lag > max(updates / 10, 100):
        yield (
            f"the target network is stale: it trails by {lag:,.0f} of {updates:,.0f} updates; "
            "lower target_every, or raise target_rate"
        )
    if lag < 2:
        yield "there is in effect no target network: raise target_every, or lower target_rate"
    if learning.replay < max(1000, 4 * learning.batch_size):
        yield f"the replay buffer of {learning.replay:,} is too small: try replay=100000"
    if (largest := _largest_reward(plan, signs)) > 200:
        scale = learning.reward_scale / largest
        yield f"rewards of {largest:.3g} are too large: try reward_scale={scale:.1g}"
    if learning.learning_rate > 0.01:
        yield f"the learning_rate of {learning.learning_rate:g} is too high: try 0.001"
    if learning.learning_rate < 1e-5:
        yield f"the learning_rate of {learning.learning_rate:g} is too low: try 0.001"

"""What a training run is to do."""

from dataclasses import dataclass

from ..models.hyperparameters import NetworkLearning, TableLearning
from .environments import Environment


@dataclass(frozen=True)
class Plan:
    environment: Environment
    learning: TableLearning | NetworkLearning
    steps: int
    seed: int
    target: float | None
    evaluate_every: int


def plan_for(environment: Environment, table: bool, steps: int | None, seed: int) -> Plan:
    if table:
        steps = steps or 500_000
        tabular = TableLearning(alpha=0.5, epsilon_steps=steps // 2 + 1, epsilon_floor=0.1)
        return Plan(environment, tabular, steps, seed, None, steps // 10 + 1)
    spec = environment.make().spec
    learning = NetworkLearning(replay=100_000, warm_up=2048)
    return Plan(
        environment, learning, steps or 500_000, seed, spec.reward_threshold if spec else None, 4096
    )

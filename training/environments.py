"""gymnasium environments, and their spaces as a policy sees them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit

from ..models.errors import Invalid
from ..models.spaces import Actions, Mask, Numbers, StateSpace, Symbols

Env = gymnasium.Env[Any, Any]

# For an environment with no limit of its own, where a poor policy would walk in circles for ever.
DEFAULT_STEP_LIMIT = 1000


@dataclass(frozen=True)
class Environment:
    """Which environment to make, and how."""

    id: str
    options: dict[str, Any] = field(default_factory=dict)

    def make(self) -> Env:
        try:
            with warnings.catch_warnings(action="ignore"):
                env = gymnasium.make(self.id, disable_env_checker=True, **self.options)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise Invalid(f"cannot make the environment {self.id}: {error}") from None
        if env.spec is None or env.spec.max_episode_steps is None:
            env = TimeLimit(env, DEFAULT_STEP_LIMIT)
        return env


def environment_for(
    wanted: str | None, trained_on: str | None, options: dict[str, Any]
) -> Environment:
    """The environment to try a policy in: the one it was trained on, unless another is wanted."""
    if wanted is not None and wanted != trained_on:
        return Environment(wanted)
    if trained_on is None:
        raise Invalid("the policy does not name an environment: give one with --env")
    return Environment(trained_on, options)


def actions_of(env: Env) -> Actions:
    if not isinstance(env.action_space, spaces.Discrete):
        raise Invalid(
            f"its actions are {env.action_space}, and Q-learning needs one choice from a fixed "
            "list: wrap it so that its action space is Discrete"
        )
    return Actions(int(env.action_space.n))


def table_states(env: Env) -> StateSpace:
    if isinstance(env.observation_space, spaces.Box):
        raise Invalid("its states are real numbers: train a network, with --out NAME.pt")
    return Symbols()


def network_states(env: Env) -> Numbers:
    if not isinstance(env.observation_space, spaces.Box):
        raise Invalid("its states are not real numbers: train a table, with --out NAME.json")
    return Numbers(env.observation_space.shape)


class Game:
    """One environment in play, with its state and legal actions as a policy takes them."""

    def __init__(self, env: Env, read: Callable[[Any], Any]) -> None:
        self.env, self._read = env, read
        self.state: Any = None
        self.mask: Mask | None = None
        self.score = 0.0

    def reset(self, seed: int | None = None) -> None:
        observation, _ = self.env.reset(seed=seed)
        self.state, self.score = self._read(observation), 0.0

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Returns the reward, and whether the episode was terminated or truncated."""
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.state = self._read(observation)
        reward = float(reward)
        self.score += reward
        return reward, bool(terminated), bool(truncated)

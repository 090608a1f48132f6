"""Making PettingZoo games, and playing one turn by turn."""

import atexit
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module, util
from typing import Any, NamedTuple

import gymnasium
from gymnasium import spaces

from ...models.errors import Invalid
from ...models.spaces import Mask
from ..environments import DEFAULT_STEP_LIMIT, look_in_current_folder

_MAKERS = ("env", "parallel_env")
_OWN = re.compile(rf"[\w.]+:({'|'.join(_MAKERS)})")
_BUILT_IN = re.compile(r"(atari|butterfly|classic|sisl)/[\w-]+")
_MASK = "action_mask"


def is_game(environment_id: str) -> bool:
    """Told from the id alone, which may come from a file and so must not cause an import."""
    return bool(_OWN.fullmatch(environment_id) or _BUILT_IN.fullmatch(environment_id))


def full_id(typed: str) -> str:
    """A module that the user names, as `nim` or `nim.py`, becomes `nim:env`. Others stay."""
    name = typed.removesuffix(".py")
    registered = any(spec.name == typed for spec in gymnasium.registry.values())
    if registered or not all(part.isidentifier() for part in name.split(".")):
        return typed
    look_in_current_folder()
    with suppress(ImportError):
        if util.find_spec(name):
            return f"{name}:env"
    return typed


def make_game(game_id: str, options: Mapping[str, Any]) -> Any:
    """As an AEC environment: sides that move at once take turns, unseen by each other."""
    if util.find_spec("pettingzoo") is None:
        raise Invalid(f"{game_id} needs PettingZoo: pip install 'qloop[pettingzoo]'")
    import pettingzoo
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError
    from pettingzoo.utils import conversions, wrappers

    # Some greet on import, which would spoil a command's JSON.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        try:
            own = _OWN.fullmatch(game_id)
            env = _maker(game_id)(**options) if own else pettingzoo.make("aec", game_id, **options)
        except (
            PettingZooRegistryError,
            ImportError,
            TypeError,
            ValueError,
            AssertionError,
        ) as error:
            raise Invalid(f"cannot make the game {game_id}: {error}") from None
        if isinstance(env, pettingzoo.ParallelEnv):
            vars(env).setdefault("metadata", getattr(env, "metadata", {}))
            env = conversions.parallel_to_aec_wrapper(env)
    if not isinstance(env, pettingzoo.AECEnv):
        raise Invalid(f"{game_id} must give PettingZoo's AECEnv or ParallelEnv, not {env!r}")
    # These only catch moves that `Match` never makes, and take half the time of a board game.
    checks = (
        wrappers.OrderEnforcingWrapper,
        wrappers.AssertOutOfBoundsWrapper,
        wrappers.TerminateIllegalWrapper,
    )
    while type(env) in checks:
        env = env.env
    atexit.register(env.close)
    return env


def _maker(game_id: str) -> Any:
    look_in_current_folder()
    name, _, wanted = game_id.partition(":")
    module = import_module(name)
    for maker in (wanted, *_MAKERS):
        if callable(function := getattr(module, maker, None)):
            return function
    raise ImportError(
        f"{name} has no env() or parallel_env(). A gymnasium environment is named as {name}:ID"
    )


def shared_spaces(env: Any) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
    """The states, less their mask, and the actions that every side has."""
    if not getattr(env, "possible_agents", None):
        raise Invalid("the game must list its sides in possible_agents")
    first, *others = env.possible_agents
    seen, actions = env.observation_space(first), env.action_space(first)
    for agent in others:
        if (env.observation_space(agent), env.action_space(agent)) != (seen, actions):
            raise Invalid(
                f"one policy plays every side, but {first} and {agent} have different spaces: "
                "give both the larger ones, and mask the actions that a side lacks"
            )
    if isinstance(seen, spaces.Dict) and _MASK in seen.spaces:
        rest = _without_mask(seen.spaces)
        seen = spaces.Dict(rest, sort_keys=False) if isinstance(rest, dict) else rest
    return seen, actions


def _without_mask(fields: Mapping[str, Any]) -> Any:
    if len(fields) == 2 and "observation" in fields:
        return fields["observation"]
    return {name: field for name, field in fields.items() if name != _MASK}


class Turn(NamedTuple):
    """What one side is told when it is to move, or when its game is over."""

    agent: Any
    # None if terminated.
    observation: Any
    mask: Mask | None
    # All that it has earned since it last moved.
    reward: float
    terminated: bool
    truncated: bool

    @property
    def is_over(self) -> bool:
        return self.terminated or self.truncated


class Match:
    """One game in play. Call `next_turn`, then `move` unless that side's game is over."""

    def __init__(self, env: Any, action_places: Sequence[int] = ()) -> None:
        """`action_places` has each of the policy's actions' place among the game's."""
        self.env, self._places = env, action_places
        self._first_action = int(getattr(env.action_space(env.possible_agents[0]), "start", 0))
        self.moves = 0
        # For each side, as far as it has been told.
        self.returns: dict[Any, float] = {}
        self._cut_short: list[Any] = []

    def reset(self, seed: int | None = None) -> None:
        self.env.reset(seed=seed)
        self.moves, self._cut_short = 0, []
        self.returns = dict.fromkeys(self.env.possible_agents, 0.0)

    def next_turn(self) -> Turn | None:
        """None once every side has been told that its game is over."""
        env, out_of_moves = self.env, self.moves >= DEFAULT_STEP_LIMIT * len(self.returns)
        waiting = [agent for agent in env.agents if agent not in self._cut_short]
        if not waiting:
            return None
        agent = waiting[0] if out_of_moves else env.agent_selection
        reward, terminated = float(env._cumulative_rewards[agent]), bool(env.terminations[agent])
        truncated = not terminated and (out_of_moves or bool(env.truncations[agent]))
        self.returns[agent] += reward
        observation, mask = (None, None) if terminated else self.observe(agent)
        if mask is not None and not any(mask):
            if not truncated:
                raise Invalid(f"the action_mask of {agent} allows nothing, yet the game goes on")
            mask = None
        if out_of_moves:
            self._cut_short.append(agent)
        elif terminated or truncated:
            env.step(None)
        return Turn(agent, observation, mask, reward, terminated, truncated)

    def observe(self, agent: Any) -> tuple[Any, Mask | None]:
        observation = self.env.observe(agent)
        if isinstance(observation, dict) and _MASK in observation:
            flags, observation = observation[_MASK], _without_mask(observation)
        elif (flags := self.env.infos[agent].get(_MASK)) is None:
            return observation, None
        mask = flags.tolist() if hasattr(flags, "tolist") else list(flags)
        return observation, [mask[at] for at in self._places] if self._places else mask

    def move(self, action: int) -> None:
        self.moves += 1
        self.env.step((self._places[action] if self._places else action) + self._first_action)

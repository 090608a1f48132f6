"""A gymnasium environment's spaces, as a policy's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from gymnasium import spaces

from ..models.action_order import places_in
from ..models.errors import Invalid
from ..models.spaces import Actions, DiscreteStates, StateSpace, VectorStates, layouts
from .environments import Env, Environment, Game

# Bounds past this mean "unbounded", as CartPole's velocities are.
_REAL_BOUND = 1e6
# gymnasium gives these only in its documentation.
_KNOWN_NAMES: dict[str, tuple[str, ...]] = {
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "FrozenLakeEnv": ("left", "down", "right", "up"),
}


def actions_of(env: Env) -> Actions:
    """An environment may name its actions in an `action_names` attribute."""
    space = env.action_space
    if not isinstance(space, spaces.Discrete):
        kind = "continuous" if isinstance(space, spaces.Box) else "several choices at once"
        raise Invalid(
            f"this environment's actions are {kind} ({space}), but Q-learning compares a fixed "
            "list of actions: wrap it so that its action space is Discrete"
        )
    names = _KNOWN_NAMES.get(type(env.unwrapped).__name__, ())
    if env.has_wrapper_attr("action_names"):
        names = tuple(env.get_wrapper_attr("action_names"))
    # A wrapper may have changed the actions, and left the names as they were.
    return Actions(int(space.n), names if len(names) == space.n else None)


def with_actions(environment: Environment, policy: Actions) -> Environment:
    """The environment as that policy can play it: by name, if both name their actions."""
    own = actions_of(environment.make())
    if policy.count != own.count:
        raise Invalid(
            f"the policy has {policy.count} actions, and {environment.id} has {own.count}"
        )
    # With no name in common, as in another language, there is only the order to go by.
    spelt = [{name.casefold() for name in side.names or ()} for side in (policy, own)]
    if policy == own or spelt[0].isdisjoint(spelt[1]):
        return environment
    if (places := places_in(own, policy)) is None:
        raise Invalid(
            f"the policy's actions are {policy.written()}, and those of {environment.id} are "
            f"{own.written()}: name them alike, in the policy's file or in `action_names`"
        )
    return replace(environment, action_places=tuple(places))


def has_real_numbers(space: spaces.Space[Any]) -> bool:
    if isinstance(space, (spaces.Tuple, spaces.Dict)):
        parts = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return any(map(has_real_numbers, parts))
    return isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.integer)


def table_states(env: Env, bins: Sequence[int]) -> StateSpace:
    if has_real_numbers(env.observation_space):
        return _binned(env, bins)
    game: Any = env.unwrapped
    grid = (game.nrow, game.ncol) if hasattr(game, "ncol") else getattr(game, "shape", None)
    cells = getattr(env.observation_space, "n", None)
    if isinstance(grid, tuple) and len(grid) == 2 and grid[0] * grid[1] == cells:
        return DiscreteStates((int(grid[0]), int(grid[1])))
    return DiscreteStates()


def network_states(env: Env, frames: int = 1) -> VectorStates:
    """`env` stacks its frames already."""
    space = env.observation_space
    if isinstance(space, spaces.Box):
        pixels = space.dtype == np.uint8 and space.high.max() > 1 and len(space.shape) > 1
        return VectorStates(space.shape or (1,), "uint8" if pixels else "float32", frames=frames)
    layout = _layout(space)
    return VectorStates((int(spaces.flatdim(space)),), layout=layout, frames=frames)


def _layout(space: spaces.Space[Any]) -> layouts.Layout:
    if isinstance(space, (spaces.Box, spaces.MultiBinary)):
        return layouts.Box(space.shape)
    if isinstance(space, spaces.Discrete):
        return layouts.OneOf(int(space.n), int(space.start))
    if isinstance(space, (spaces.MultiDiscrete, spaces.Tuple)):
        return layouts.Items(tuple(_layout(space[index]) for index in range(len(space))))
    if isinstance(space, spaces.Dict):
        if not all(isinstance(name, str) for name in space):
            raise Invalid("a Dict space needs text for its keys, as the states sent in JSON have")
        return layouts.Fields({name: _layout(part) for name, part in space.items()})
    raise Invalid(f"a network needs states of a fixed size, which {space} is not")


def _binned(env: Env, bins: Sequence[int]) -> VectorStates:
    """Equal bins between each number's bounds or, if it has none, over what random play sees."""
    states, flat = network_states(env), spaces.flatten_space(env.observation_space)
    assert isinstance(flat, spaces.Box)
    if len(bins) not in (1, states.size):
        raise Invalid(f"expected one count, or one for each of {states.size} numbers", "bins")
    seen = np.quantile(states.stack(_random_states(env, states)), [0.01, 0.99], axis=0)
    low = np.where(abs(flat.low) < _REAL_BOUND, flat.low, seen[0])
    high = np.where(abs(flat.high) < _REAL_BOUND, flat.high, seen[1])
    ranges = zip(low, high, np.broadcast_to(bins, states.size), strict=True)
    edges = (np.linspace(start, end, count + 1)[1:-1] for start, end, count in ranges)
    rounded = tuple(tuple(float(f"{edge:.5g}") for edge in some) for some in edges)
    return msgspec.structs.replace(states, bins=rounded)


def _random_states(env: Env, states: VectorStates) -> list[bytes]:
    game, random, seen = Game(env, states.read), np.random.default_rng(0), []
    actions = actions_of(env).count
    game.reset(0)
    for _ in range(2000):
        seen.append(game.state)
        if any(game.step(int(random.choice(np.flatnonzero(game.mask or [1] * actions))))[1:]):
            game.reset()
    return seen

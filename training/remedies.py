"""Refusing an environment that cannot be trained on, with what would make it usable."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from gymnasium import spaces

from ..models.errors import Invalid
from ..models.networks.architecture import Architecture, image_shape
from ..models.networks.network import array_shapes
from ..models.spaces import DiscreteStates, VectorStates
from .environments import Env
from .spaces import actions_of, has_real_numbers, network_states

_HOW = 'To wrap one, see "An environment that is refused" in docs/training.md.'
_SMALLER = "shrink the images with gymnasium.wrappers.ResizeObservation(env, (84, 84))"


@contextmanager
def _remedy(advice: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise error if error.field else Invalid(f"{error}; {advice}. {_HOW}") from None


def refuse_unusable(env: Env, kind: str) -> None:
    continuous = isinstance(env.action_space, spaces.Box)
    with _remedy(
        "gymnasium.wrappers.DiscretizeAction(env, bins=5) does that"
        if continuous
        else "gymnasium.wrappers.TransformAction can give each combination a number"
    ):
        actions_of(env)
    space = env.observation_space
    if kind == "dqn" or has_real_numbers(space):
        with _remedy(_for_numbers(space)):
            network_states(env)
    elif isinstance(space, spaces.Box):
        with _remedy("train a network, with --out NAME.pt, or wrap it to give less"):
            DiscreteStates.read(np.zeros(space.shape, space.dtype))


def _for_numbers(space: spaces.Space[object]) -> str:
    if isinstance(space, spaces.Box):
        return _SMALLER
    if isinstance(space, spaces.Dict):
        return "leave that field out with gymnasium.wrappers.FilterObservation(env, [KEPT, ...])"
    return "turn it into a fixed count of numbers with gymnasium.wrappers.TransformObservation"


def refuse_large_images(env: Env, frames: int, design: Architecture) -> None:
    """`env` does not stack its frames yet."""
    if image_shape(frame := network_states(env)) is not None:
        with _remedy(_SMALLER):
            states = VectorStates((frames, *frame.shape), frames=frames) if frames > 1 else frame
            array_shapes(design.layers(states, actions_of(env).count))

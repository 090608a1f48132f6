"""Finding out what someone else's module does, by running it on made-up states."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..layers import Array


def probe_states(shape: tuple[int, ...]) -> Array:
    """Small and large, so that a clamp or a squashing that would go unseen near zero shows."""
    sizes = np.repeat([0.1, 1, 10, 1000], 64 if len(shape) == 1 else 2)
    drawn = np.random.default_rng(0).normal(size=(len(sizes), math.prod(shape)))
    probes: Array = (drawn * sizes[:, None]).astype(np.float32).reshape(-1, *shape)
    return probes


def agree(q_values: Array, expected: Array) -> bool:
    if q_values.shape != expected.shape:
        return False
    gaps = abs(q_values - expected).max(axis=1)
    return bool((gaps <= 1e-4 * abs(expected).max(axis=1) + 1e-6).all())


def row_by_row(module: Any, states: Tensor) -> Tensor:
    # Copies, since the module may overwrite what it is given.
    return torch.cat([module(state.clone()) for state in torch.split(states, 1)])


def mixes_rows(module: Any, shape: tuple[int, ...]) -> bool:
    """Whether a state's values may depend on the rest of its batch. A NaN leaves that open."""
    states = torch.from_numpy(probe_states(shape))
    with torch.no_grad():
        return not agree(module(states.clone()).numpy(), row_by_row(module, states).numpy())

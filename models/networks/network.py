"""A Q-network as data, a list of layers plus named arrays, answered with NumPy alone."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .. import limits
from ..errors import Invalid
from ..spaces import State, VectorStates
from .layers import Array, Arrays, Convolution, Forward, Layer, Module
from .torch_support import require_foreign_modules

# A longer batch is taken in parts, which stay in the processor's cache.
_ROWS_AT_ONCE = 256


class Network:
    """Unchanging: learning makes a new one. Arrays are named `<layer index>.<name>`."""

    def __init__(self, layers: Sequence[Layer], arrays: Arrays, states: VectorStates) -> None:
        self.layers = tuple(layers)
        self.arrays = arrays
        self.states = states

    @cached_property
    def module(self) -> Module | None:
        """The foreign module that it runs, if it does."""
        return next((layer for layer in self.layers if isinstance(layer, Module)), None)

    @property
    def is_scaled(self) -> bool:
        """Whether its inputs have been measured."""
        return bool(np.any(self.arrays.get("0.mean", 0)))

    def same_as(self, other: object) -> bool:
        return (
            isinstance(other, Network)
            and self.layers == other.layers
            and all(np.array_equal(one, other.arrays[name]) for name, one in self.arrays.items())
        )

    def with_arrays(self, arrays: Arrays) -> "Network":
        return Network(self.layers, arrays, self.states)

    @cached_property
    def multiplications(self) -> int:
        """Roughly what one state costs."""
        if self.module is not None:
            return max(1, *(array.size for array in self.arrays.values()), 100 * self.states.size)
        return sum(
            math.prod(shape) * (math.prod(layer.output()[1:]) if type(layer) is Convolution else 1)
            for layer in self.layers
            for shape in layer.shapes().values()
        )

    @cached_property
    def _steps(self) -> list[Forward]:
        return [
            _forward(layer, {name: self.arrays[f"{index}.{name}"] for name in layer.shapes()})
            for index, layer in enumerate(self.layers)
        ]

    def forward(self, inputs: Array) -> Array:
        """Q-values for a batch of flat states."""
        x = inputs.astype(np.float32)  # a copy, which the layers may overwrite
        for step in self._steps:
            x = step(x)
        return x

    def q_array(self, states: Sequence[State]) -> Array:
        """Each item is one checked state, or many end to end."""
        inputs = self.states.stack(states)
        if len(inputs) <= _ROWS_AT_ONCE:
            return self.forward(inputs)
        starts = range(0, len(inputs), _ROWS_AT_ONCE)
        return np.concatenate([self.forward(inputs[at : at + _ROWS_AT_ONCE]) for at in starts])

    def q_values(self, states: Sequence[State]) -> list[list[float]]:
        rows: list[list[float]] = self.q_array(states).tolist() if states else []
        return rows

    def known(self, states: Sequence[State]) -> list[bool]:
        return [True] * len(states)


def _forward(layer: Layer, arrays: Arrays) -> Forward:
    if not isinstance(layer, Module):
        return layer.forward(arrays)
    require_foreign_modules()
    from .torchscript import torch_forward

    return torch_forward(layer, arrays)


def array_shapes(layers: Sequence[Layer]) -> dict[str, tuple[int, ...]]:
    """The name and shape of every array that the layers need."""
    shapes = {
        f"{index}.{name}": shape
        for index, layer in enumerate(layers)
        for name, shape in layer.shapes().items()
    }
    if (weights := sum(map(math.prod, shapes.values()))) > limits.NETWORK_WEIGHTS:
        raise Invalid(f"a network may have {limits.NETWORK_WEIGHTS:,} weights, not {weights:,}")
    return shapes


def blank_network(
    layers: Sequence[Layer], states: VectorStates, random: np.random.Generator
) -> Network:
    """Starts as torch's own layers do: uniform within 1/√(inputs of a unit)."""
    shapes = array_shapes(layers)
    arrays = {}
    for name, shape in shapes.items():
        index, role = name.split(".")
        if role == "mean":
            arrays[name] = np.zeros(shape, np.float32)
        elif role == "deviation":
            arrays[name] = np.full(shape, 255 if states.dtype == "uint8" else 1, np.float32)
        else:
            bound = math.prod(shapes[f"{index}.weight"][1:]) ** -0.5
            arrays[name] = random.uniform(-bound, bound, shape).astype(np.float32)
    return Network(layers, arrays, states)

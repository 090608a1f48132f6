"""Choosing a new network's layers."""

import math
from itertools import pairwise
from typing import Annotated

import msgspec
from msgspec import Meta

from ..errors import Invalid
from ..spaces import VectorStates
from ..spaces.layouts import Positive
from .layers import Channels, Convolution, Dueling, Layer, Linear, Norm, Relu, Scale

# Filters, kernel and stride, by the shortest side that each stack suits.
_CONVOLUTIONS = {
    36: [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
    12: [(16, 3, 2), (32, 3, 2)],
    5: [(16, 3, 1)],
}


class Architecture(msgspec.Struct, frozen=True, kw_only=True):
    hidden: Annotated[
        tuple[Positive, ...], Meta(max_length=16, description="The sizes of the hidden layers.")
    ] = (64, 64)
    convolutions: Annotated[
        tuple[tuple[Positive, Positive, Positive], ...],
        Meta(
            max_length=16,
            description="For images: each one's [filters, kernel, stride]; [] goes by their size.",
        ),
    ] = ()
    dueling: Annotated[
        bool, Meta(description="Learn a state's value apart from each action's advantage.")
    ] = True
    layer_norm: Annotated[bool, Meta(description="Normalise each hidden layer.")] = True

    def layers(self, states: VectorStates, actions: int) -> list[Layer]:
        """Images pass through convolutions first."""
        layers: list[Layer] = [Scale(states.size)]
        size = states.size
        if image := image_shape(states):
            channels, rows, columns, channels_last = image
            if channels_last:
                layers.append(Channels(states.frames, rows * columns, channels))
            shape = (states.frames * channels, rows, columns)
            for filters, kernel, stride in self.convolutions or _convolutions(min(rows, columns)):
                if kernel > min(shape[1:]):
                    left = f"{shape[1]} by {shape[2]}"
                    raise Invalid(f"a kernel of {kernel} does not fit in {left}", "convolutions")
                convolution = Convolution(shape, filters, kernel, stride)
                layers += [convolution, Relu()]
                shape = convolution.output()
            size = math.prod(shape)
        elif self.convolutions:
            raise Invalid("has no effect, since the states are not images", "convolutions")
        sizes = [size, *self.hidden]
        for before, after in pairwise(sizes):
            layers += [Linear(before, after), *[Norm(after)] * self.layer_norm, Relu()]
        if self.dueling:
            return [*layers, Linear(sizes[-1], actions + 1), Dueling(actions)]
        return [*layers, Linear(sizes[-1], actions)]


def image_shape(states: VectorStates) -> tuple[int, int, int, bool] | None:
    """If a frame is an image: its channels, rows and columns, and whether channels come last."""
    shape = states.shape[1:] if states.frames > 1 else states.shape
    if len(shape) == 2:
        shape = (1, *shape)
    if len(shape) != 3:
        return None
    channels_last = shape[2] < shape[0] or shape[0] == shape[1] != shape[2]
    channels, rows, columns = (shape[2], *shape[:2]) if channels_last else shape
    return (channels, rows, columns, channels_last) if _convolutions(min(rows, columns)) else None


def _convolutions(side: int) -> list[tuple[int, int, int]]:
    return next((stack for shortest, stack in _CONVOLUTIONS.items() if side >= shortest), [])

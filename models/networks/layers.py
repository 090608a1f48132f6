"""The layers that a Q-network is described by, each with its NumPy forward pass.

`modules.py` builds the same layers in torch. Every layer takes and gives flat rows, and
may overwrite those that it takes.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..spaces.layouts import Positive

Array = NDArray[Any]
Arrays = dict[str, Array]
Forward = Callable[[Array], Array]

# Standardised inputs are held to this many deviations, so that no finite state overflows.
INPUT_BOUND = 1e4
NORM_EPSILON = 1e-5
_ZEROS = np.zeros(2**18, np.float32)


class _Layer(msgspec.Struct, frozen=True, tag=str.lower):
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The arrays that the layer needs."""
        return {}


class Scale(_Layer, frozen=True):
    """Standardises the inputs."""

    size: Positive

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"mean": (self.size,), "deviation": (self.size,)}

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        mean, deviation = arrays["mean"], arrays["deviation"]
        high = deviation * np.float32(INPUT_BOUND)
        low = -high
        return lambda x: np.minimum(np.maximum(x - mean, low), high) / deviation


class Linear(_Layer, frozen=True):
    inputs: Positive
    outputs: Positive

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.outputs, self.inputs), "bias": (self.outputs,)}

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        weight, bias = np.ascontiguousarray(arrays["weight"].T), arrays["bias"][None]

        def linear(x: Array) -> Array:
            y: Array = x.dot(weight)
            y += bias
            return y

        return linear


class Channels(_Layer, frozen=True):
    """Moves each frame's colour channels from last to first."""

    frames: Positive
    pixels: Positive
    channels: Positive

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        size = self.frames * self.pixels * self.channels
        return lambda x: x.reshape(-1, self.pixels, self.channels).swapaxes(1, 2).reshape(-1, size)


class Convolution(_Layer, frozen=True):
    """Over an image of this many channels, rows and columns, without padding."""

    image: tuple[Positive, Positive, Positive]
    filters: Positive
    kernel: Positive
    stride: Positive

    def shapes(self) -> dict[str, tuple[int, ...]]:
        weight = (self.filters, self.image[0], self.kernel, self.kernel)
        return {"weight": weight, "bias": (self.filters,)}

    def output(self) -> tuple[int, int, int]:
        rows, columns = ((side - self.kernel) // self.stride + 1 for side in self.image[1:])
        return self.filters, rows, columns

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        weight, bias, size = arrays["weight"], arrays["bias"], math.prod(self.output())

        def convolution(x: Array) -> Array:
            windows = sliding_window_view(x.reshape(-1, *self.image), weight.shape[2:], (2, 3))
            windows = windows[:, :, :: self.stride, :: self.stride]
            y: Array = np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))) + bias
            return y.transpose(0, 3, 1, 2).reshape(-1, size)

        return convolution


class Norm(_Layer, frozen=True):
    """Layer normalisation, with no weights of its own."""

    size: Positive

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        average = np.full((self.size, 1), 1 / self.size, np.float32)
        epsilon = np.float32(NORM_EPSILON)

        def norm(x: Array) -> Array:
            y: Array = x - x.dot(average)
            y /= np.sqrt((y * y).dot(average) + epsilon)
            return y

        return norm


class Relu(_Layer, frozen=True):
    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        zero = np.zeros((), np.float32)

        def relu(x: Array) -> Array:
            # NumPy compares two arrays five times as fast as an array and a number.
            fits = 1024 < x.size <= _ZEROS.size
            y: Array = np.maximum(x, _ZEROS[: x.size].reshape(x.shape) if fits else zero, out=x)
            return y

        return relu


class Tanh(_Layer, frozen=True):
    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        return np.tanh


class Module(_Layer, frozen=True):
    """Someone else's TorchScript module. Its code stays in a local file, named by its digest.

    It has no NumPy forward pass: `torchscript.py` runs it.
    """

    digest: str
    state_shape: tuple[Positive, ...]
    arrays: dict[str, tuple[int, ...]]
    frozen: bool

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self.arrays


class Dueling(_Layer, frozen=True):
    """Turns a state's value, followed by each action's advantage, into Q-values."""

    actions: Positive

    def baseline(self) -> Array:
        """The column that gives the state's value less the mean advantage."""
        return np.array([[1]] + [[-1 / self.actions]] * self.actions, np.float32)

    def forward(self, arrays: Mapping[str, Array]) -> Forward:
        baseline = self.baseline()
        return lambda x: x[:, 1:] + x.dot(baseline)


Layer = Scale | Linear | Channels | Convolution | Norm | Relu | Tanh | Dueling | Module

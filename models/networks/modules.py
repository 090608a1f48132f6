"""A network's layers as torch modules, for learning and for TorchScript."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor, nn

from ..files.foreign.torchscript_modules import mixes_rows, row_by_row
from . import layers
from .local_modules import content_of
from .network import Network
from .torchscript import load_module


class Scale(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.bound = layers.INPUT_BOUND
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) / self.deviation).clamp(-self.bound, self.bound)


class Channels(nn.Module):
    def __init__(self, layer: layers.Channels) -> None:
        super().__init__()
        self.shape = [-1, layer.frames, layer.pixels, layer.channels]

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(self.shape).transpose(2, 3).flatten(1)


class Convolution(nn.Conv2d):
    def __init__(self, layer: layers.Convolution) -> None:
        super().__init__(layer.image[0], layer.filters, layer.kernel, layer.stride)
        self.shape = [-1, *layer.image]

    def forward(self, input: Tensor) -> Tensor:
        image = input.reshape(self.shape)
        return nn.functional.conv2d(image, self.weight, self.bias, self.stride).flatten(1)


class Dueling(nn.Module):
    baseline: Tensor

    def __init__(self, layer: layers.Dueling) -> None:
        super().__init__()
        self.register_buffer("baseline", torch.from_numpy(layer.baseline()), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x[:, 1:] + x @ self.baseline


class Foreign(nn.Module):
    def __init__(self, layer: layers.Module) -> None:
        super().__init__()
        self.module = load_module(content_of(layer.digest))
        self.shape = [-1, *layer.state_shape]
        self.mixes_rows = _mixes_rows(layer.digest, layer.state_shape)

    def forward(self, x: Tensor) -> Tensor:
        if self.mixes_rows:
            return row_by_row(self.module, x.reshape(self.shape))
        # A copy, since the module may overwrite what it is given.
        q_values: Tensor = self.module(x.reshape(self.shape).clone())
        return q_values


@cache
def _mixes_rows(digest: str, shape: tuple[int, ...]) -> bool:
    """Found from the file itself, so that it holds for every stored version that runs it."""
    return mixes_rows(load_module(content_of(digest)), shape)


def torch_forward(layer: layers.Module, arrays: Mapping[str, layers.Array]) -> layers.Forward:
    """All versions of a module share one loaded copy, which takes on each one's weights."""
    shared = _shared.get(layer.digest) or _shared.setdefault(layer.digest, _Shared(Foreign(layer)))

    def forward(x: layers.Array) -> layers.Array:
        with shared.lock, torch.no_grad():
            if shared.arrays is not arrays:
                _load(shared.module, arrays)
                shared.arrays = arrays
            q_values: layers.Array = shared.module(torch.from_numpy(x)).numpy()
        return q_values

    return forward


@dataclass
class _Shared:
    module: nn.Module
    arrays: Mapping[str, layers.Array] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_shared: dict[str, _Shared] = {}


def _load(module: nn.Module, arrays: Mapping[str, layers.Array]) -> None:
    # Not strict: a foreign module may also hold counters, which are not weights.
    module.load_state_dict(
        {name: torch.tensor(array) for name, array in arrays.items()}, strict=False
    )


def build(network: Network) -> nn.Sequential:
    """A module with its own copy of the network's arrays, under the same names."""
    module = nn.Sequential(*map(_module, network.layers))
    _load(module, network.arrays)
    return module.requires_grad_()


def _module(layer: layers.Layer) -> nn.Module:
    match layer:
        case layers.Scale(size):
            return Scale(size)
        case layers.Linear(inputs, outputs):
            return nn.Linear(inputs, outputs)
        case layers.Channels():
            return Channels(layer)
        case layers.Convolution():
            return Convolution(layer)
        case layers.Norm(size):
            return nn.LayerNorm(size, layers.NORM_EPSILON, elementwise_affine=False)
        case layers.Relu():
            return nn.ReLU()
        case layers.Tanh():
            return nn.Tanh()
        case layers.Module():
            return Foreign(layer)
        case layers.Dueling():
            return Dueling(layer)

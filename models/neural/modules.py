"""A network's layers as torch modules, for learning and for TorchScript."""

import torch
from torch import Tensor, nn

from .. import layers
from ..network import Network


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


def build(network: Network) -> nn.Sequential:
    """A module with its own copy of the network's arrays, under the same names."""
    module = nn.Sequential(*map(_module, network.layers))
    module.load_state_dict({name: torch.tensor(array) for name, array in network.arrays.items()})
    return module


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
        case layers.Dueling():
            return Dueling(layer)

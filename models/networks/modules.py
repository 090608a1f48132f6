"""A network's layers as torch modules, for learning and for torch's file formats."""

import io

import torch
from torch import Tensor, nn

from . import layers
from .network import Network
from .torchscript import Foreign, load_arrays


class Scale(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.bound = layers.INPUT_BOUND
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean).div_(self.deviation).clamp_(-self.bound, self.bound)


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


class QNetwork(nn.Module):
    """Takes states in their shape or flat, many or one, and gives their Q-values."""

    def __init__(self, layers: nn.Module, size: int) -> None:
        super().__init__()
        self.layers, self.size = layers, size

    def forward(self, states: Tensor) -> Tensor:
        q_values: Tensor = self.layers(states.to(torch.float32).reshape(-1, self.size))
        return q_values[0] if states.dim() == 1 and q_values.size(0) == 1 else q_values


def build(network: Network) -> nn.Sequential:
    """A module with its own copy of the network's arrays, under the same names."""
    module = nn.Sequential(*map(_module, network.layers))
    load_arrays(module, network.arrays)
    return module.requires_grad_()


def exported(network: Network, extra_files: dict[str, str]) -> bytes:
    """A torch.export archive, for a batch of any size."""
    module = QNetwork(build(network), network.states.size).eval().requires_grad_(False)
    example, batch = torch.zeros(2, *network.states.shape), {0: torch.export.Dim("batch")}
    program = torch.export.export(module, (example,), dynamic_shapes=(batch,))
    for node in program.graph.nodes:
        # It holds the paths of source files, and so the user's name.
        node.meta.pop("stack_trace", None)
    archive = io.BytesIO()
    torch.export.save(program, archive, extra_files=extra_files)
    return archive.getvalue()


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

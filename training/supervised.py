"""Fitting a network to fixed targets: the actions that were played, or those that should be."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from ..models.hyperparameters import NetworkLearning
from ..models.networks.layers import Array, Arrays, Dueling, Linear
from ..models.networks.modules import build
from ..models.networks.network import Network
from ..models.networks.torchscript import learnable_arrays

# Of a batch's outputs, and the rows of the states that it was drawn from.
Loss = Callable[[Tensor, Tensor], Tensor]
# Is told how many updates are done, and says whether to go on.
GoOn = Callable[[int], bool]


def cloning_loss(actions: Array) -> Loss:
    """Behaviour cloning: a softmax of the outputs gives each action's chance of being played."""
    played = torch.tensor(actions)
    return lambda outputs, rows: functional.cross_entropy(outputs, played[rows])


def distilling_loss(q_values: Array, temperature: float) -> Loss:
    """The best action keeps its value, and the actions their order, however small their gaps."""
    wanted = torch.tensor(q_values, dtype=torch.float32)
    chances, (values, best) = (wanted / temperature).softmax(1), wanted.max(1, keepdim=True)
    spread = max(float(values.std(correction=0)), temperature)

    def loss(outputs: Tensor, rows: Tensor) -> Tensor:
        errors = (outputs.gather(1, best[rows]) - values[rows]) / spread
        order = functional.cross_entropy(outputs / temperature, chances[rows])
        return order + errors.square().mean()

    return loss


def fitted(
    start: Network,
    states: Array,
    loss: Loss,
    learning: NetworkLearning,
    updates: int,
    random: np.random.Generator,
    go_on: GoOn,
) -> Network:
    """By Adam, with a step size that falls to nothing."""
    unit = _unit(start)
    module = build(start.with_arrays(_with_head_scaled(start, start.arrays, 1 / unit)))
    weights: list[Tensor] = list(module.parameters())
    momentum, variance = ([torch.zeros_like(one) for one in weights] for _ in range(2))
    steps = [torch.zeros(()) for _ in weights]
    for done in range(updates):
        rows = random.integers(len(states), size=learning.batch_size)
        outputs = unit * module(torch.from_numpy(states[rows]).float())
        error = loss(outputs, torch.from_numpy(rows))
        adam(
            weights,
            list(torch.autograd.grad(error, weights, materialize_grads=True)),
            momentum,
            variance,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning.learning_rate * (1 - done / updates),
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        if not go_on(done + 1):
            break
    return start.with_arrays(_with_head_scaled(start, learnable_arrays(module), unit))


def _head(network: Network) -> str | None:
    """What the names of the last layer's arrays begin with, if that scales the outputs."""
    index = len(network.layers) - 1 - isinstance(network.layers[-1], Dueling)
    return f"{index}." if isinstance(network.layers[index], Linear) else None


def _unit(network: Network) -> float:
    """Adam's steps have a fixed size, so a huge or tiny last layer is learned in its own unit."""
    if (head := _head(network)) is None:
        return 1.0
    weights = network.arrays[f"{head}weight"]
    size = float(np.linalg.norm(weights, axis=1).mean())
    return size / float(np.clip(size, 0.1, 10)) if size else 1.0


def _with_head_scaled(network: Network, arrays: Arrays, factor: float) -> Arrays:
    head = _head(network)
    return {
        name: array * np.float32(factor) if head and name.startswith(head) else array
        for name, array in arrays.items()
    }

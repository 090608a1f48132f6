"""From other people's weights to layers, and from those to a policy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...errors import Invalid
from ...hyperparameters import NetworkLearning
from ...networks.layers import Array, Arrays, Layer, Linear, Relu, Tanh
from ...networks.network import Network
from ...policy import NetworkDescription, Policy
from ...served_settings import live_settings
from ...spaces import Actions, VectorStates
from ...spaces.layouts import OneOf
from ..checks import checked
from . import Reading, with_gamma

ACTIVATIONS: dict[str, Layer] = {"relu": Relu(), "tanh": Tanh()}
# A layer, with its arrays.
Part = tuple[Layer, Arrays]

_NUMBERS_SHOWN = 8


class Dense(NamedTuple):
    """A linear layer, under the name that its file gives it."""

    name: str
    weight: Array
    bias: Array

    @property
    def inputs(self) -> int:
        return int(self.weight.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.weight)


def under(weights: Arrays, prefix: str) -> Arrays:
    return {
        name.removeprefix(prefix): array
        for name, array in weights.items()
        if name.startswith(prefix)
    }


def linear_layers(weights: Arrays) -> list[Dense]:
    """In the order that they were declared."""
    names = [name.removesuffix("weight") for name in weights if name.endswith("weight")]
    stray = weights.keys() - {name + role for name in names for role in ("weight", "bias")}
    if stray or not names or any(weights[f"{name}weight"].ndim != 2 for name in names):
        raise Invalid("its weights are not only linear layers: save the model with torch.jit.save")
    matrices = {name: weights[f"{name}weight"] for name in names}
    return [
        Dense(name.rstrip("."), one, weights.get(f"{name}bias", np.zeros(len(one), np.float32)))
        for name, one in matrices.items()
    ]


def misfit(layers: Sequence[Dense]) -> Dense | None:
    """The first layer that cannot take what the one before gives."""
    return next((one for before, one in pairwise(layers) if before.outputs != one.inputs), None)


def names_of(layers: Sequence[Dense]) -> str:
    return ", ".join(layer.name for layer in layers)


def parts_of(layers: Sequence[Dense], activation: str) -> list[Part]:
    """The layers run in turn, with the activation between them."""
    if layer := misfit(layers):
        raise Invalid(f"its layer {layer.name} does not follow the one before: use torch.jit.save")
    parts: list[Part] = []
    for layer in layers:
        arrays = {"weight": layer.weight, "bias": layer.bias}
        parts += [(Linear(layer.inputs, layer.outputs), arrays), (ACTIVATIONS[activation], {})]
    return parts[:-1]


def network_of(parts: Sequence[Part], states: VectorStates | None = None) -> Network:
    arrays = {
        f"{at}.{name}": array for at, (_, own) in enumerate(parts) for name, array in own.items()
    }
    return Network(
        [layer for layer, _ in parts],
        arrays,
        states or VectorStates(parts[0][1]["weight"].shape[1:]),
    )


def policy_from(network: Network, layout: str, reading: Reading, gamma: Any = None) -> Policy:
    state, inputs = _example(network.states)
    try:
        q_values = network.forward(inputs)
    except ValueError:
        raise Invalid("its layers do not fit each other, or its states") from None
    learning, gamma_note = with_gamma(NetworkLearning(), gamma, reading)
    actions = Actions.of(q_values.shape[1])
    note = f"states of shape {list(network.states.shape)} and {actions.count} actions; "
    note += f"{layout}; {state} has {_listed(q_values[0])}; {gamma_note}"
    description = NetworkDescription(
        actions=actions,
        states=network.states,
        layers=network.layers,
        learning=live_settings(learning, max(float(abs(q_values).max()), 1)),
        training={"read_as": note},
    )
    return checked(Policy(description, network), trusted=True)


def _example(states: VectorStates) -> tuple[str, Array]:
    """A state that the user can try on their own model: in words, and as the network takes it."""
    if isinstance(states.layout, OneOf):
        return "state 0", np.eye(1, states.size)
    zeros = np.zeros((1, states.size))
    return f"state {_listed(zeros[0])}" if len(states.shape) == 1 else "a state of zeros", zeros


def _listed(numbers: Array) -> str:
    shown = [f"{number:.4g}" for number in numbers[:_NUMBERS_SHOWN]]
    return f"[{', '.join(shown + ['…'] * (len(numbers) > len(shown)))}]"

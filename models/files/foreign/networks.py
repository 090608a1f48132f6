"""From other people's weights to a policy: plain linear layers, and Stable-Baselines3's DQN."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import Invalid
from ...hyperparameters import NetworkLearning
from ...layers import Arrays, Convolution, Layer, Linear, Relu, Scale, Tanh
from ...layouts import OneOf
from ...live import live_settings
from ...network import Network
from ...policy import NetworkDescription, Policy
from ...spaces import Actions, Numbers
from ..checks import checked
from . import Reading, with_gamma

ACTIVATIONS: dict[str, Layer] = {"relu": Relu(), "tanh": Tanh()}
# A layer, with its arrays.
Part = tuple[Layer, Arrays]

_NATURE_STRIDES = (4, 2, 1)
_TRACE_IT = "save model.q_net with torch.jit.trace, and serve that"


def linear_parts(weights: Arrays, activation: str) -> list[Part]:
    """The weights as one chain of linear layers, in their own order."""
    names = [name.removesuffix("weight") for name in weights if name.endswith("weight")]
    stray = weights.keys() - {name + role for name in names for role in ("weight", "bias")}
    if stray or not names or any(weights[f"{name}weight"].ndim != 2 for name in names):
        raise Invalid("its weights are not only linear layers: save the model with torch.jit.save")
    parts: list[Part] = []
    outputs = None
    for name in names:
        before, (outputs, inputs) = outputs, weights[f"{name}weight"].shape
        if before not in (None, inputs):
            raise Invalid(
                f"its layer {name.rstrip('.')} does not follow the one before: use torch.jit.save"
            )
        arrays = {
            "weight": weights[f"{name}weight"],
            "bias": weights.get(f"{name}bias", np.zeros(outputs, np.float32)),
        }
        parts += [(Linear(inputs, outputs), arrays), (ACTIVATIONS[activation], {})]
    return parts[:-1]


def network_of(parts: Sequence[Part], states: Numbers | None = None) -> Network:
    arrays = {
        f"{at}.{name}": array for at, (_, own) in enumerate(parts) for name, array in own.items()
    }
    return Network(
        [layer for layer, _ in parts], arrays, states or Numbers(parts[0][1]["weight"].shape[1:])
    )


def policy_from(network: Network, layout: str, reading: Reading, gamma: Any = None) -> Policy:
    try:
        q_values = network.forward(np.zeros((1, network.states.size)))
    except ValueError:
        raise Invalid("its layers do not fit each other, or its states") from None
    learning, gamma_note = with_gamma(NetworkLearning(), gamma, reading)
    actions = Actions.of(q_values.shape[1])
    note = f"states of shape {list(network.states.shape)} and {actions.count} actions; "
    note += f"{layout}; {gamma_note}"
    description = NetworkDescription(
        actions=actions,
        states=network.states,
        layers=network.layers,
        learning=live_settings(learning, max(float(abs(q_values).max()), 1)),
        training={"read_as": note},
    )
    return checked(Policy(description, network), trusted=True)


def from_state_dict(weights: Arrays, reading: Reading) -> Policy:
    """Nothing in it says in what order its layers run, so they are taken as they were declared."""
    parts = linear_parts(weights, reading.take("activation") or "relu")
    names = [name.removesuffix(".weight") for name in weights if name.endswith("weight")]
    numbers = [[int(number) for number in re.findall(r"\d+", name)] for name in names]
    one_series = len({re.sub(r"\d+", "", name) for name in names}) == 1
    if (one_series and numbers != sorted(numbers)) or len({"target" in n for n in names}) > 1:
        raise Invalid(f"its layers {', '.join(names)} may not run in turn: use torch.jit.save")
    between = reading.take("activation") or "ReLU assumed (see --activation)"
    layout = (
        f"a state_dict whose layers run in the order {', '.join(names)}, with {between} between"
    )
    return policy_from(network_of(parts), layout, reading)


def from_stable_baselines(data: bytes, weights: Arrays, reading: Reading) -> Policy:
    """`data` is JSON, of which only the plain fields are read, never the pickled ones."""
    try:
        about = json.loads(data)
        states = _observations(about["observation_space"])
        options = about["policy_kwargs"]
        activation = _class_name(options.get("activation_fn", "ReLU")).lower()
        extractor = _class_name(options.get("features_extractor_class", "NatureCNN"))
        scales = _is_pixels(about["observation_space"]) and options.get("normalize_images", True)
    except Invalid:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Invalid("its `data` is not Stable-Baselines3's") from None
    head, features = (_under(weights, f"q_net.{part}.") for part in ("q_net", "features_extractor"))
    if not head:
        raise Invalid("it is not a DQN, and qloop serves only Q-values")
    if activation not in ACTIVATIONS:
        raise Invalid(f"its activation is {activation}: {_TRACE_IT}")
    if extractor not in ("FlattenExtractor", "NatureCNN"):
        raise Invalid(f"its feature extractor is {extractor}: {_TRACE_IT}")
    parts = linear_parts(head, activation)
    if features:
        parts = _nature_parts(features, states) + parts
    if states.dtype == "uint8" and scales:
        pixels = np.ones(states.size, np.float32)
        parts.insert(0, (Scale(states.size), {"mean": 0 * pixels, "deviation": 255 * pixels}))
    return policy_from(
        network_of(parts, states), "a Stable-Baselines3 DQN", reading, about.get("gamma")
    )


def _class_name(written: Any) -> str:
    """From text such as `<class 'torch.nn.ReLU'>`."""
    return re.split(r"\W+", str(written).strip("<>' "))[-1]


def _is_pixels(space: dict[str, Any]) -> bool:
    """Stable-Baselines3 divides by 255 only where the bounds are exactly 0 and 255."""
    low, high = (set(re.findall(r"\d+", str(space.get(bound)))) for bound in ("low", "high"))
    return (low, high) == ({"0"}, {"255"})


def _under(weights: Arrays, prefix: str) -> Arrays:
    return {
        name.removeprefix(prefix): array
        for name, array in weights.items()
        if name.startswith(prefix)
    }


def _observations(space: dict[str, Any]) -> Numbers:
    kind = _class_name(space[":type:"])
    if kind == "Discrete":
        return Numbers((int(space["n"]),), layout=OneOf(int(space["n"])))
    if kind not in ("Box", "MultiBinary"):
        raise Invalid(
            f"its observations are a {kind}, and qloop reads Box, Discrete and MultiBinary"
        )
    shape = tuple(map(int, space.get("_shape") or space["shape"]))
    return Numbers(
        shape, "uint8" if space.get("dtype") == "uint8" and len(shape) == 3 else "float32"
    )


def _nature_parts(features: Arrays, states: Numbers) -> list[Part]:
    expected = {
        f"{layer}.{role}"
        for layer in ("cnn.0", "cnn.2", "cnn.4", "linear.0")
        for role in ("weight", "bias")
    }
    if features.keys() != expected or len(states.shape) != 3:
        raise Invalid(f"it has its own feature extractor: {_TRACE_IT}")
    parts: list[Part] = []
    image: Any = states.shape
    for index, stride in enumerate(_NATURE_STRIDES):
        arrays = _under(features, f"cnn.{2 * index}.")
        convolution = Convolution(image, len(arrays["weight"]), arrays["weight"].shape[-1], stride)
        parts += [(convolution, arrays), (Relu(), {})]
        image = convolution.output()
    return [*parts, *linear_parts(_under(features, "linear."), "relu"), (Relu(), {})]

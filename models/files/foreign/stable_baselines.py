"""Stable-Baselines3's DQN."""

import json
import re
from typing import Any

import numpy as np

from ...errors import Invalid
from ...networks.layers import Arrays, Convolution, Relu, Scale
from ...policy import Policy
from ...spaces import VectorStates
from ...spaces.layouts import OneOf
from . import Reading
from .networks import ACTIVATIONS, Part, linear_layers, network_of, parts_of, policy_from, under

_NATURE_STRIDES = (4, 2, 1)
_TRACE_IT = "save model.q_net with torch.jit.trace, and serve that"


def read(data: bytes, weights: Arrays, reading: Reading) -> Policy:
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
    head, features = (under(weights, f"q_net.{part}.") for part in ("q_net", "features_extractor"))
    if not head:
        raise Invalid("it is not a DQN, and qloop serves only Q-values")
    if activation not in ACTIVATIONS:
        raise Invalid(f"its activation is {activation}: {_TRACE_IT}")
    if extractor not in ("FlattenExtractor", "NatureCNN"):
        raise Invalid(f"its feature extractor is {extractor}: {_TRACE_IT}")
    parts = parts_of(linear_layers(head), activation)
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


def _observations(space: dict[str, Any]) -> VectorStates:
    kind = _class_name(space[":type:"])
    if kind == "Discrete":
        return VectorStates((int(space["n"]),), layout=OneOf(int(space["n"])))
    if kind not in ("Box", "MultiBinary"):
        raise Invalid(
            f"its observations are a {kind}, and qloop reads Box, Discrete and MultiBinary"
        )
    shape = tuple(map(int, space.get("_shape") or space["shape"]))
    return VectorStates(
        shape, "uint8" if space.get("dtype") == "uint8" and len(shape) == 3 else "float32"
    )


def _nature_parts(features: Arrays, states: VectorStates) -> list[Part]:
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
        arrays = under(features, f"cnn.{2 * index}.")
        convolution = Convolution(image, len(arrays["weight"]), arrays["weight"].shape[-1], stride)
        parts += [(convolution, arrays), (Relu(), {})]
        image = convolution.output()
    return [*parts, *parts_of(linear_layers(under(features, "linear.")), "relu"), (Relu(), {})]

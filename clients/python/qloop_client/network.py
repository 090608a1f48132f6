"""A downloaded network's forward pass, for one state."""

import math
from base64 import b64decode
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]
Forward = Callable[[Array], Array]


def forward_pass(layers: list[dict[str, Any]]) -> Callable[[list[float]], list[float]]:
    steps = list(map(_step, layers))

    def q_values(numbers: list[float]) -> list[float]:
        x = np.array(numbers, np.float32)
        for step in steps:
            x = step(x)
        values: list[float] = x.tolist()
        return values

    return q_values


def _step(layer: dict[str, Any]) -> Forward:
    def array(name: str) -> Array:
        return np.frombuffer(b64decode(layer[name]), "<f4")

    match layer["op"]:
        case "scale":
            mean, deviation = array("mean"), array("deviation")
            high = deviation * np.float32(layer["bound"])
            low = -high
            return lambda x: np.minimum(np.maximum(x - mean, low), high) / deviation
        case "linear":
            bias = array("bias")
            weight = array("weight").reshape(len(bias), -1)
            return lambda x: weight.dot(x) + bias
        case "rms_norm":
            epsilon = layer["epsilon"]
            return lambda x: x / math.sqrt(float(x.dot(x)) / len(x) + epsilon)
        case "relu":
            zero = np.zeros((), np.float32)
            return lambda x: np.maximum(x, zero)
        case "tanh":
            return np.tanh
        case "gather":
            indices = np.array(layer["indices"])
            return lambda x: x[indices]
        case "convolution":
            return _convolution(layer, array("weight"), array("bias"))
    raise ValueError(f"this client does not know the layer {layer['op']!r}")


def _convolution(layer: dict[str, Any], flat: Array, bias: Array) -> Forward:
    image, kernel, stride = layer["image"], layer["kernel"], layer["stride"]
    weight = flat.reshape(len(bias), image[0], kernel, kernel)

    def convolution(x: Array) -> Array:
        windows = sliding_window_view(x.reshape(image), weight.shape[2:], (1, 2))
        y: Array = np.tensordot(weight, windows[:, ::stride, ::stride], ((1, 2, 3), (0, 3, 4)))
        return np.ravel(y + bias[:, None, None])

    return convolution

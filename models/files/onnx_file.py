"""A network as ONNX, opset 15, for running inside a game engine."""

import math
from typing import Any

import numpy as np
import onnx
import orjson
from onnx import helper, numpy_helper

from ..networks import layers
from ..networks.network import Network
from ..policy import Policy
from .header import header_of

# Unity's inference engine reads nothing newer.
OPSET = 15


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are the names of earlier results, or arrays."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"x{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def reshape(self, x: str, *row: int) -> str:
        return self.op("Reshape", x, np.array([-1, *row], np.int64))

    def _constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)


def encode(policy: Policy, network: Network) -> bytes:
    graph = _Graph()
    x = graph.reshape("states", network.states.size)
    for index, layer in enumerate(network.layers):
        x = _add(
            graph, layer, {name: network.arrays[f"{index}.{name}"] for name in layer.shapes()}, x
        )
    graph.nodes[-1].output[0] = "q_values"
    shapes = {"states": network.states.shape, "q_values": (policy.description.actions.count,)}
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])]
        for name, shape in shapes.items()
    ]
    model = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "qloop", ends[0], ends[1], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="qloop",
    )
    about: dict[str, Any] = {"qloop": header_of(policy.description)}
    if layout := network.states.layout:
        about["columns"] = list(map(str, layout.columns()))
    helper.set_model_props(model, {name: orjson.dumps(one).decode() for name, one in about.items()})
    return bytes(model.SerializeToString())


def _add(graph: _Graph, layer: layers.Layer, arrays: layers.Arrays, x: str) -> str:
    op = graph.op
    match layer:
        case layers.Scale():
            bound = np.float32(layers.INPUT_BOUND)
            return op(
                "Clip", op("Div", op("Sub", x, arrays["mean"]), arrays["deviation"]), -bound, bound
            )
        case layers.Linear():
            return op("Gemm", x, arrays["weight"], arrays["bias"], transB=1)
        case layers.Channels(frames, pixels, channels):
            moved = op("Transpose", graph.reshape(x, pixels, channels), perm=[0, 2, 1])
            return graph.reshape(moved, frames * pixels * channels)
        case layers.Convolution(image, _, kernel, stride):
            window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
            maps = op("Conv", graph.reshape(x, *image), arrays["weight"], arrays["bias"], **window)
            return graph.reshape(maps, math.prod(layer.output()))
        case layers.Norm():  # LayerNormalization came only with opset 17
            centred = op("Sub", x, op("ReduceMean", x, axes=[1]))
            variance = op("ReduceMean", op("Mul", centred, centred), axes=[1])
            return op(
                "Div", centred, op("Sqrt", op("Add", variance, np.float32(layers.NORM_EPSILON)))
            )
        case layers.Relu():
            return op("Relu", x)
        case layers.Tanh():
            return op("Tanh", x)
        case layers.Dueling(actions):
            advantages = np.eye(actions + 1, dtype=np.float32)[:, 1:]
            return op("MatMul", x, advantages + layer.baseline())
    raise NotImplementedError(layer)

"""The Open Inference Protocol's tensors, as a query and from its reply."""

import math
import struct
from typing import Any

import numpy as np

from ...models.errors import Invalid, shown
from ...models.policy import Description, spaces_of
from ...models.spaces import VectorStates
from ...models.spaces.layouts import Layout
from .bodies import read_json

_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8", "BYTES": "O"}
_DTYPES |= {
    f"{kind}INT{bits}": f"<{kind.lower() or 'i'}{bits // 8}"
    for kind in ("", "U")
    for bits in (8, 16, 32, 64)
}
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, struct.error)


def _tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *shape]}


def inputs_of(description: Description) -> list[dict[str, Any]]:
    states = description.states
    if (fields := spaces_of(description).fields) and getattr(states, "by_fields", False):
        return [_field_tensor(name, part) for name, part in fields.fields.items()]
    if isinstance(states, VectorStates):
        return [_tensor("states", "UINT8" if states.dtype == "uint8" else "FP32", *states.shape)]
    return [_tensor("states", "BYTES")]


def _field_tensor(name: str, field: Layout) -> dict[str, Any]:
    datatype = "BYTES" if getattr(getattr(field, "item", field), "names", None) else "FP32"
    return _tensor(name, datatype, *getattr(field, "shape", ()))


def outputs_of(description: Description) -> list[dict[str, Any]]:
    precision = "FP32" if hasattr(description, "layers") else "FP64"
    return [_tensor("q_values", precision, description.actions.count), _tensor("actions", "INT64")]


def read_request(
    body: bytes, json_bytes: int | None, description: Description
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The request, and the query for `/q` that it makes. Binary tensors follow `json_bytes`."""
    request, binary = read_json(body[:json_bytes]), body[json_bytes or len(body) :]
    if type(request) is not dict or type(request.get("inputs")) is not list:
        raise Invalid("expected a list of tensors", "inputs")
    query: dict[str, Any] = {}
    fields, parts = spaces_of(description).fields, dict[str, list[Any]]()
    for number, tensor in enumerate(request["inputs"]):
        try:
            size = (tensor.get("parameters") or {}).get("binary_data_size")
            array, binary = _array(tensor, None if size is None else binary[:size]), binary[size:]
        except _MALFORMED as error:
            cause = f"its data does not fit its shape and datatype ({str(error)[:100]})"
            raise Invalid(cause, f"inputs[{number}]") from None
        if fields and str(tensor.get("name")) in fields.fields:
            parts[tensor["name"]] = _column(array, fields.fields[tensor["name"]])
            continue
        name = "masks" if tensor.get("name") in ("mask", "masks") else "states"
        if name in query:
            raise Invalid("expected one tensor of states, and at most one named masks", "inputs")
        # To a table, a column of states is those states, not lists of one.
        discrete = name == "states" and not isinstance(description.states, VectorStates)
        column = discrete and array.shape[1:] == (1,)
        query[name] = (array[:, 0] if column else array).tolist()
    if parts:
        if "states" in query or len(set(map(len, parts.values()))) > 1:
            raise Invalid("expected a tensor for each field, all with as many rows", "inputs")
        rows = zip(*parts.values(), strict=True)
        query["states"] = [dict(zip(parts, row, strict=True)) for row in rows]
    return request, query


def _column(array: Any, field: Layout) -> list[Any]:
    """A column of single values is those values, and not lists of one."""
    single = array.shape[1:] == (1,) and not getattr(field, "shape", ())
    values: list[Any] = (array[:, 0] if single else array).tolist()
    return values


def _array(tensor: dict[str, Any], binary: bytes | None) -> Any:
    dtype, shape = np.dtype(_DTYPES[tensor["datatype"]]), tuple(tensor["shape"])
    if binary is None:
        # Numbers are left as they came, for the policy's own checks.
        array = np.array(tensor["data"], object)
    elif dtype.kind == "O":
        array = np.array(_texts(binary), object)
    else:
        array = np.frombuffer(binary, dtype)
    if not shape or min(shape[1:], default=1) < 1 or array.size != math.prod(shape):
        raise ValueError(f"{array.size} items for the shape {shown(list(shape))}")
    return array.reshape(shape)


def _texts(binary: bytes) -> list[str]:
    """Each is UTF-8, after four bytes that give its length."""
    texts, at = [], 0
    while at < len(binary):
        end = at + 4 + struct.unpack_from("<I", binary, at)[0]
        texts.append(binary[at + 4 : end].decode())
        at = end
    return texts


def write_outputs(
    request: dict[str, Any], reply: dict[str, Any], description: Description
) -> list[dict[str, Any]]:
    outputs = {one["name"]: one for one in outputs_of(description)}
    asked = request.get("outputs") or []
    if type(asked) is not list or not all(
        type(one) is dict and str(one.get("name")) in outputs for one in asked
    ):
        raise Invalid("the outputs are q_values and actions", "outputs")
    written = []
    for name in [one["name"] for one in asked] or outputs:
        shape = [len(reply["actions"]), *outputs[name]["shape"][1:]]
        written.append(outputs[name] | {"shape": shape, "data": np.ravel(reply[name]).tolist()})
    return written

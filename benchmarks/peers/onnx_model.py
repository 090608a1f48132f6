"""The network under ONNX Runtime, on one thread, for the servers that use it."""

import os
from typing import Any

import numpy as np
import onnxruntime

_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = _options.inter_op_num_threads = 1
_session = onnxruntime.InferenceSession(os.environ["MODEL"] + ".onnx", _options)


def q_values(states: Any) -> Any:
    return _session.run(None, {"states": np.asarray(states, np.float32)})[0]


def answer(query: dict[str, Any]) -> dict[str, Any]:
    if "state" in query:
        return {"action": int(q_values([query["state"]]).argmax())}
    values = q_values(query["states"])
    return {"q_values": values, "actions": values.argmax(1)}

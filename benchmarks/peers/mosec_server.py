"""mosec with ONNX Runtime and orjson. BATCH is the most requests that share a pass."""

import os
from typing import Any

import orjson
from mosec import Server, Worker
from onnx_model import answer, q_values


class Inference(Worker):
    def deserialize(self, data: bytes) -> Any:
        return orjson.loads(data)

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY)

    def forward(self, data: Any) -> Any:
        if not isinstance(data, list):
            return answer(data)
        if "states" in data[0]:
            return [answer(query) for query in data]
        actions = q_values([query["state"] for query in data]).argmax(1)
        return [{"action": action} for action in actions.tolist()]


if __name__ == "__main__":
    server = Server()
    server.append_worker(Inference, max_batch_size=int(os.environ["BATCH"]), max_wait_time=1)
    server.run()

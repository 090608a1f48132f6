"""The stack that most people write first: Flask, marshmallow and TorchScript."""

import os

import torch
from flask import Flask, request
from marshmallow import Schema, fields

torch.set_num_threads(1)
network = torch.jit.load(os.environ["MODEL"] + ".pt")
app = Flask(__name__)


class Query(Schema):
    state = fields.List(fields.Float())
    states = fields.List(fields.List(fields.Float()))


schema = Query()


@app.post("/inference")
def inference() -> dict[str, object]:
    query = schema.load(request.get_json())
    with torch.inference_mode():
        if "state" in query:
            return {"action": int(network(torch.tensor([query["state"]])).argmax())}
        q_values = network(torch.tensor(query["states"]))
    return {"q_values": q_values.tolist(), "actions": q_values.argmax(1).tolist()}

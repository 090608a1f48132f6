"""FastAPI with ONNX Runtime."""

import orjson
from fastapi import FastAPI, Response
from onnx_model import answer
from pydantic import BaseModel

app = FastAPI()


class Query(BaseModel):
    state: list[float] | None = None
    states: list[list[float]] | None = None


@app.post("/inference")
async def inference(query: Query) -> Response:
    reply = answer({"states": query.states} if query.state is None else {"state": query.state})
    return Response(
        orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json"
    )

"""States that are objects of named fields, and boards."""

import json

import numpy as np
import onnxruntime
import pytest

FIELDS = {
    "hp": {"low": 0, "high": 1, "bins": 5},
    "ammo": "integer",
    "alert": "flag",
    "weapon": ["sword", "bow"],
    "near": {"choices": ["wall", "floor"], "shape": [2, 2]},
    "target": {"fields": {"seen": "flag"}, "default": {"seen": False}},
}
STATE = {
    "hp": 0.4,
    "ammo": 3,
    "alert": True,
    "weapon": "bow",
    "near": [["wall", "floor"], ["floor", "floor"]],
    "target": {"seen": False},
}
BOTH = pytest.mark.parametrize("kind", ["table", "dqn"])


def without(name):
    return {other: value for other, value in STATE.items() if other != name}


@BOTH
def test_a_state_is_the_same_in_any_order_and_comes_back_in_the_log(front, kind):
    policy = front.create(kind, fields=FIELDS)
    policy.ok("/transitions?wait=stored", [STATE, 1, 1.0, None, True])
    flat = ["wall", "floor", "floor", "floor"]
    respelt = dict(reversed(without("target").items())) | {"ammo": 3.0, "alert": 1, "near": flat}
    first, second = policy.ok("/q", {"states": [STATE, respelt]})["q_values"]
    assert first == second
    assert json.loads(policy.request("GET", "/transitions").data.split(b"\n")[1])["state"] == STATE
    again = {"kind": kind, "actions": 2, "fields": policy.describe()["fields"]}
    assert policy.request("PUT", "", again).status == 200


def test_a_table_shares_a_row_within_a_bin_and_beyond_the_outer_one(front):
    policy = front.create(fields=FIELDS)
    policy.ok("/transitions", [[STATE | {"hp": hp}, 1, 1.0, None, True] for hp in (0.4, 0.9)])
    asked = [STATE | {"hp": hp} for hp in (0.39, 0.4, 0.59, 0.6, 0.8, 70, -70)]
    known = policy.ok("/act", {"states": asked})["known"]
    assert known == [False, True, True, False, True, True, False]
    row = json.loads(policy.ok("/table", method="GET")["rows"][0]["state"])
    assert (row["hp"], row["weapon"]) == (2, "bow")


@BOTH
def test_a_bad_field_is_refused_by_name(front, kind):
    policy = front.create(kind, fields=FIELDS)
    for state, field, cause in [
        (without("ammo") | {"amo": 3}, "state.amo", "did you mean 'ammo'"),
        (without("hp"), "state.hp", "required"),
        (STATE | {"hp": "0.4"}, "state.hp", "number"),
        (STATE | {"hp": True}, "state.hp", "number"),
        (STATE | {"ammo": 2.5}, "state.ammo", "whole number"),
        (STATE | {"alert": 2}, "state.alert", "true or false"),
        (STATE | {"weapon": "Bow"}, "state.weapon", "did you mean 'bow'"),
        (STATE | {"weapon": 1}, "state.weapon", "one of sword, bow"),
        (STATE | {"near": [["wall"], ["wall"]]}, "state.near[0]", "a list of 2"),
        (STATE | {"target": {"sen": True}}, "state.target.sen", "did you mean 'seen'"),
        (7, "state", "an object with hp"),
    ]:
        reply = policy.post("/act", {"state": state})
        assert (reply.status, reply.json()["field"]) == (422, field)
        assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"fields": {"hp": "number"}}, "fields.hp: a table needs bins"),
        ({"fields": {"hp": "numbr"}}, "did you mean 'number'"),
        ({"fields": {"hp": {"low": 1, "high": 0, "bins": 3}}}, "a high that is above it"),
        ({"fields": {"hp": {"low": 0, "high": 1, "bin": 3}}}, "did you mean 'bins'"),
        ({"fields": {"w": {"choices": ["a", "b"], "default": "c"}}}, "fields.w.default"),
        ({"fields": {"w": ["a", "a"]}}, "twice"),
        ({"fields": {"w": {"type": "flag", "shape": [1000] * 4}}}, "up to 1,000,000"),
        ({"fields": {"w": {"type": "flag", "shape": [500, 500]}}}, "too large for a table"),
        ({"fields": {name: {"shape": 600_000} for name in "ab"}}, "fields.b: a state may hold"),
        ({"fields": {}}, "a type for each field"),
        ({"kind": "dqn", "fields": {"w": "flag"}, "state_size": 1}, "not both"),
        ({"kind": "dqn", "state_size": [2, 0]}, "state_size"),
    ],
)
def test_bad_fields_make_no_policy(front, asked, cause):
    reply = front.policy("never").request("PUT", "", {"kind": "table", "actions": 2} | asked)
    assert reply.status == 422
    assert cause in reply.json()["detail"]


def test_engines_get_the_same_values_by_onnx_columns_and_by_named_tensors(front):
    policy = front.create("dqn", fields={"hp": "number", "weapon": ["sword", "bow"]})
    expected = policy.q({"hp": 0.5, "weapon": "bow"})
    session = onnxruntime.InferenceSession(policy.request("GET", "/export?format=onnx").data)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    row = [{"hp": 0.5, "weapon=bow": 1, "weapon=sword": 0}[name] for name in columns]
    assert session.run(None, {"states": np.float32([row])})[0][0] == pytest.approx(expected, 1e-3)
    inputs = [
        {"name": "weapon", "datatype": "BYTES", "shape": [1], "data": ["bow"]},
        {"name": "hp", "datatype": "FP32", "shape": [1, 1], "data": [0.5]},
    ]
    reply = front.request("POST", f"/v2/models/{policy.name}/infer", {"inputs": inputs})
    assert reply.json()["outputs"][0]["data"] == pytest.approx(expected)


def test_a_board_is_taken_as_a_board(front):
    policy = front.create("dqn", actions=7, state_size=[2, 6, 7])
    board = np.eye(84)[5].reshape(2, 6, 7)
    assert policy.q(board.tolist()) == policy.q(board.ravel().tolist())
    assert "convolution" in [
        one["op"] for one in policy.ok("/local", method="GET")["values"]["layers"]
    ]
    assert "shape [2, 6, 7]" in policy.post("/q", {"state": board.T.tolist()}).json()["detail"]

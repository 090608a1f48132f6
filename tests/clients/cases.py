"""The one file of cases that every client must answer as the service does.

For each policy it has `downloads`, to be taken in order, and `cases`. A case has a `state`, `mask`,
`previous` action and `version`, and the service's `q_values` and `probabilities`: null if refused.
"""

import json
import math
from random import Random

import numpy as np

from qloop.models.files.packed import pack
from qloop.models.hyperparameters import BLANK_NETWORK, BLANK_TABLE, changed
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import TableDescription, blank_network_policy, table_policy
from qloop.models.spaces import Actions, VectorStates
from qloop.models.spaces.layouts import Box, Fields, Items, OneOf

from ..services import until

SPELLINGS = [
    *(2, 2.0, "2", "2.0", -7, "-7", "007", "1_23", "2.5", True, 0, "", "-0", "hall", 'é"\\\n☃'),
    *([1, 0], [1.0, False], "(1, 0)", "[1,0]", "(1,)", [1], ["1", "0"], "(np.int64(1), False)"),
    *([[1, 2], ["a", None]], "((1, 2), ('a', None))", "(1.5, 2)", "(1, 2", "()", [], "[a]"),
    *({"y": 1, "x": [2, "z"]}, {"x": [2.0, "z"], "y": True}, "{'x': (2, 'z'), 'y': 1}"),
    *({"10": 1, "9": 2}, "9007199254740993", ["9007199254740993"], ["1" * 25], 1.5, [0.5], None),
]
MASKS = [None, [True, False, True], [False, True, False]]
ACTIONS = Actions(3)


def all_cases(service):
    random = Random(0)

    def vector(size):
        return [round(random.uniform(-3, 3), 3) for _ in range(size)]

    for learning in ({}, {"alpha": 0.5, "epsilon": 0.3}, {"alpha": 0.5, "epsilon": 0}):
        yield _learned(service.create(actions=3, learning=learning), SPELLINGS, random)
    vectors = [vector(4) for _ in range(8)]
    odd = [[0, 0, 0], [[1, 2], [3, 4]][0] * 2, "text", [1e30, 0, 0, 0]]
    blank = service.create("dqn", actions=3, state_size=4)
    yield _learned(blank, vectors + odd, random)
    # It has got past random play, and explores by a softmax.
    yield _learned(blank, vectors, random, rounds=40)

    parts = Items((OneOf(3, 1), Box((2, 2))))
    named = VectorStates((8,), layout=Fields({"b": parts, "a": Box((1,))}))
    states = [{"a": [0.5], "b": [one, [vector(2), vector(2)]]} for one in (1, 3, 4)] + [vector(8)]
    yield _uploaded(service, _network(named, Architecture(dueling=False)), states)
    image = VectorStates((13, 12, 3), "uint8")
    pixels = np.random.default_rng(0).integers(256, size=(2, *image.shape)).tolist()
    yield _uploaded(service, _network(image, Architecture(layer_norm=False)), pixels)

    binned = VectorStates((2,), bins=((0.1, 1.0), (-1.0,)))
    description = TableDescription(actions=ACTIONS, states=binned, learning=BLANK_TABLE)
    rows = {f"[{one},{other}]": vector(3) for one in range(3) for other in range(2)}
    rival = table_policy(description, {"[0,0]": vector(3), "[1,1]": rows["[1,1]"]})
    states = [[0.1, -1], [0.09, -2], [5, 5], [1, -1.5], [0]]
    yield _uploaded(service, table_policy(description, rows), states, rival)


def _network(states, design):
    learning = changed(BLANK_NETWORK, {"epsilon": 0.1})
    return blank_network_policy(states, ACTIONS, learning, np.random.default_rng(0), design)


def _learned(policy, states, random, rounds=1):
    """The second download has only what has changed."""
    downloads = []
    for some in (states[::2], states[1::2]):
        for state in some:
            for _ in range(rounds):
                steps = [[state, random.randrange(3), random.random(), None, True] for _ in "ab"]
                policy.post("/transitions?wait=stored", steps)
        until(lambda: policy.post("/transitions", []).status == 200)
        policy.settle()
        held = {"If-None-Match": downloads[0]["tag"]} if downloads else {}
        downloads.append(policy.ok("/local", method="GET", headers=held))
    return {"downloads": downloads, "cases": list(_cases(policy, states))}


def _uploaded(service, first, states, rival=None):
    policy = service.policy(f"case-{math.prod(first.description.states.shape)}")
    policy.ok("/versions", body=pack(first))
    cases = list(_cases(policy, states))
    if rival:
        version = policy.ok("/versions?trial=true", body=pack(rival))["version"]
        other = service.policy("rival")
        other.ok("/versions", body=pack(rival))
        cases += [case | {"version": version} for case in _cases(other, states)]
    return {"downloads": [policy.ok("/local", method="GET")], "cases": cases}


def _cases(policy, states):
    version = policy.describe()["version"]
    for state in states:
        for mask, previous in zip(MASKS, (0, 2, None), strict=True):
            query = {"state": state, "mask": mask, "previous": previous}
            values, chances = policy.post("/q", {"state": state}).json().get("q_values"), None
            if values:
                chances, count = [0, 0, 0], 1 + 50_000 // len(json.dumps(state))
                for one in policy.ok("/play", {"queries": [query] * min(count, 100)})["choices"]:
                    chances[one["action"]] = one["probability"]
            yield query | {"version": version, "q_values": values, "probabilities": chances}

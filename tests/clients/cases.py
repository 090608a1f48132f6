"""The one file of cases that every client must answer as the service does.

For each policy it has `downloads`, to be taken in order, and `cases`. A case has a `state`, `mask`,
`previous` action, `known_actions`, `skill`, whether it `explores`, and a `version`. It then has the
service's `q_values` and `probabilities`, or its `refusal`.
"""

import json
import uuid
from random import Random

import numpy as np

from qloop.models.files.packed import pack
from qloop.models.hyperparameters import BLANK_NETWORK, BLANK_TABLE, changed
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import TableDescription, blank_network_policy, table_policy
from qloop.models.spaces import Actions, VectorStates
from qloop.models.spaces.layouts import Box, Fields, Items, OneOf

from ..commands import run
from ..service.test_fields import FIELDS, STATE, without
from ..services import until

SPELLINGS = [
    *(2, 2.0, "2", "2.0", -7, "-7", "007", "1_23", "2.5", True, 0, "", "-0", "hall", 'é"\\\n☃'),
    *([1, 0], [1.0, False], "(1, 0)", "[1,0]", "(1,)", [1], ["1", "0"], "(np.int64(1), False)"),
    *([[1, 2], ["a", None]], "((1, 2), ('a', None))", "(1.5, 2)", "(1, 2", "()", [], "[a]"),
    *({"y": 1, "x": [2, "z"]}, {"x": [2.0, "z"], "y": True}, "{'x': (2, 'z'), 'y': 1}"),
    *({"10": 1, "9": 2}, "9007199254740993", ["9007199254740993"], ["1" * 25], 1.5, [0.5], None),
]
NAMED = [
    *(STATE | {"hp": hp} for hp in (0.39, 0.4, 0.6, 0.79999999, 70, -70)),
    *(STATE | {"alert": 0, "ammo": -3.0}, STATE | {"near": ["wall", "floor", "floor", "floor"]}),
    *(without("target"), STATE | {"target": None}, dict(reversed(STATE.items()))),
    *(STATE | {"target": {"seen": True}, "weapon": "sword"}, [0.0] * 13 + [1.0]),
]
MISFITS = [
    *(without("ammo") | {"amo": 3}, without("hp"), STATE | {"zzz": None}, STATE | {"hp": None}),
    *(STATE | {"hp": one} for one in ("0.4", True, 1e39, [0.4])),
    *(STATE | {"ammo": one} for one in (2.5, 2**24 + 1, False)),
    *(STATE | {"weapon": one} for one in ("Bow", "swrod", "constructor", 1)),
    *(STATE | {"near": one} for one in ([["wall"]] * 2, ["wall"] * 3, ["wall"] * 3 + ["flor"])),
    *(STATE | {"alert": 2}, STATE | {"target": {"sen": True}}, STATE | {"target": []}, 7, {}),
]
# Names that a key spells in another way, or that a language puts in another order.
AWKWARD = {"10": ["1", "(1, 2)", 'é"'], "9": {"fields": {"b%": "flag"}, "shape": 2}, "Z": "integer"}
PLAIN = {"mask": None, "previous": None, "known_actions": None, "skill": None, "explores": True}
MANNERS = [
    {"previous": 0},
    {"mask": [True, False, True], "previous": 2},
    {"mask": [False, True, False]},
]
SKILLS = [{"skill": 0}, {"skill": 0.4}, {"skill": 1}, {"explores": False}]
SKILLS += [{"skill": 0.7, "mask": [True, False, True], "explores": False}]
BUILDS = [{}, {"known_actions": 2}, {"known_actions": 3, "previous": 1}, {"previous": 2}]
BUILDS += [{"mask": [True] * count} for count in (1, 2, 3)] + [{"known_actions": 3, "skill": 0.5}]
ACTIONS = Actions(3)


def all_cases(service, folder):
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

    for kind in ("table", "dqn"):
        policy = service.create(kind, 3, fields=FIELDS)
        named = _learned(policy, NAMED, random)
        named["cases"] += [*_cases(policy, MISFITS, [{}]), *_cases(policy, NAMED[:4], SKILLS)]
        yield named
    states = [{"10": one, "9": [{"b%": 1}, {"b%": 0}], "Z": 2**24} for one in AWKWARD["10"]]
    yield _learned(service.create(actions=3, fields=AWKWARD), states, random)
    yield from _grown(service, folder, random)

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


def _grown(service, folder, random):
    old = [{"weapon": "sword"}, {"weapon": "bow"}]
    new = [{"weapon": "axe"}, {"weapon": "bow", "wings": True}]
    growth = {"add_fields": {"wings": "flag", "weapon": ["axe"]}, "add_actions": 1}
    for kind, learning in (("table", {}), ("table", {"epsilon": 0}), ("dqn", {})):
        policy = service.create(kind, fields={"weapon": ["sword", "bow"]}, learning=learning)
        before = _teach(policy, old, random, actions=2)
        policy.ok("", growth, "PATCH")
        downloads = [before, _teach(policy, old + new, random, before)]
        assert downloads[1]["explore"]["new_share"]
        yield {"downloads": downloads, "cases": list(_cases(policy, old + new, BUILDS))}

    policy, url = service.create("dqn", state_size=2), ("--url", service.url)
    first, second = (str(folder / f"{one}.safetensors") for one in ("old", "new"))
    assert run("export", policy.name, first, *url).exit_code == 0
    assert run("convert", first, second, "--add-inputs", 2, "--add-actions", 1).exit_code == 0
    assert run("push", second, "--name", policy.name, *url).exit_code == 0
    states = [[1, 2], [1, 2, 3, 4], [1, 2, 3], [1] * 5]
    downloads = [_teach(policy, states[:2], random)]
    yield {"downloads": downloads, "cases": list(_cases(policy, states, BUILDS[:3]))}


def _network(states, design):
    learning = changed(BLANK_NETWORK, {"epsilon": 0.1})
    return blank_network_policy(states, ACTIONS, learning, np.random.default_rng(0), design)


def _learned(policy, states, random, rounds=1):
    """The second download has only what has changed."""
    first = _teach(policy, states[::2], random, rounds=rounds)
    downloads = [first, _teach(policy, states[1::2], random, first, rounds)]
    return {"downloads": downloads, "cases": list(_cases(policy, states))}


def _teach(policy, states, random, held=None, rounds=1, actions=3):
    """Gives the download that follows the one `held`."""
    for state in states:
        steps = [
            [state, random.randrange(actions), random.random(), None, True]
            for _ in range(2 * rounds)
        ]
        policy.post("/transitions?wait=stored", steps)
    until(lambda: policy.post("/transitions", []).status == 200)
    policy.settle()
    return policy.ok("/local", method="GET", headers={"If-None-Match": held["tag"]} if held else {})


def _uploaded(service, first, states, rival=None):
    policy = service.policy(uuid.uuid4().hex)
    policy.ok("/versions", body=pack(first))
    cases = list(_cases(policy, states))
    if rival:
        version = policy.ok("/versions?trial=true", body=pack(rival))["version"]
        other = service.policy(uuid.uuid4().hex)
        other.ok("/versions", body=pack(rival))
        cases += [case | {"version": version} for case in _cases(other, states)]
    return {"downloads": [policy.ok("/local", method="GET")], "cases": cases}


def _cases(policy, states, manners=MANNERS):
    version = policy.describe()["version"]
    for state in states:
        values = policy.post("/q", {"state": state}).json().get("q_values")
        count = min(1 + 50_000 // len(json.dumps(state)), 100) if values else 1
        for manner in manners:
            query = PLAIN | manner | {"state": state}
            case = query | {"version": version, "q_values": values, "probabilities": [0, 0, 0]}
            known, query["epsilon"] = (
                query.pop("known_actions"),
                None if query.pop("explores") else 0,
            )
            asked = {"queries": [query] * count, "known_actions": known}
            for one in policy.ok("/play", asked)["choices"]:
                case["refusal"] = one.get("detail")
                if "action" in one:
                    case["probabilities"][one["action"]] = one["probability"]
            yield case

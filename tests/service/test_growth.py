"""A policy that gains fields, choices and actions while old builds of its game go on playing."""

import json
from itertools import product

import numpy as np
import pytest

from qloop.models.files.packed import pack
from qloop.models.networks.layers import Linear, Tanh
from qloop.models.networks.network import blank_network
from qloop.models.policy import NetworkDescription, Policy
from qloop.models.spaces import Actions, VectorStates

from ..commands import run
from ..services import until

OLD = {"place": "integer", "weapon": ["sword", "bow"]}
GROWTH = {"add_fields": {"wings": "flag", "weapon": ["axe"]}, "add_actions": ["fly"]}
STATES = [{"place": at, "weapon": one} for at, one in product(range(1, 5), OLD["weapon"])]
BOTH = pytest.mark.parametrize("kind", ["table", "dqn"])


def corridor(policy, episodes, **new):
    """Each step costs, and the right end pays. Flying gets there at once. Gives the actions."""
    played = []
    for _ in range(episodes):
        state = {"place": 1, "weapon": "bow"} | new
        reply = policy.ok("/step", {"state": state, "episode": f"e{len(new)}"})
        for steps in range(20):
            played.append(action := reply["action"])
            place = 5 if action == 2 else max(1, state["place"] + 2 * action - 1)
            step = {"state": state, "action": action, "reward": 1 if place == 5 else -0.1}
            state = state | {"place": place}
            ending = {"next_state": state, "terminated": place == 5, "truncated": steps == 19}
            reply = policy.ok("/step?wait=applied", step | ending | {"episode": f"e{len(new)}"})
            if place == 5:
                break
    return played


def values(policy, states=STATES):
    policy.settle()
    return policy.ok("/q", {"states": states})["q_values"]


def taught(front, kind):
    policy = front.create(kind, ["left", "right"], fields=OLD)
    steps = [[state, at % 2, at / 7, None, True] for at, state in enumerate(STATES)] * 20
    policy.ok("/transitions?wait=stored", steps)
    until(lambda: policy.describe()["transitions"]["applied"] == len(steps), 60)
    return policy


def test_an_old_and_a_new_build_play_through_a_growth_a_restart_and_a_rollback(serve):
    service = serve()
    policy = service.create(actions=["left", "right"], fields=OLD)
    corridor(policy, 15)
    version, before = policy.ok("/versions")["version"], values(policy)

    assert policy.ok("", GROWTH, "PATCH")["actions"] == ["left", "right", "fly"]
    assert [row[:2] for row in values(policy)] == before
    new = {"wings": True, "weapon": "axe"}

    def side_by_side():
        applied, old_build, new_build = policy.describe()["transitions"]["applied"], [], []
        for _ in range(40):
            old_build += corridor(policy, 1)
            new_build += corridor(policy, 1, **new)
        assert set(old_build) <= {0, 1}
        assert policy.describe()["transitions"]["applied"] == applied + len(old_build + new_build)
        start = {"place": 1, "weapon": "bow"}
        assert policy.ok("/act", {"state": start})["action_name"] == "right"

    side_by_side()
    assert policy.ok("/act", {"state": {"place": 1} | new})["action_name"] == "fly"
    learned = values(policy, [{"place": 1} | new, *STATES])
    service.kill()
    policy = serve().policy(policy.name)
    assert values(policy, [{"place": 1} | new, *STATES]) == learned
    side_by_side()

    policy.ok("/rollback", {"version": version})
    assert [row[:2] for row in values(policy)] == before
    assert policy.ok("/act", {"state": {"place": 1, "weapon": "bow", "wings": True}})["action"] == 1
    side_by_side()


@BOTH
def test_what_is_new_makes_no_difference_at_first(front, kind):
    policy = taught(front, kind)
    before = values(policy)
    policy.ok("", GROWTH, "PATCH")
    winged = [state | {"wings": True} for state in STATES]
    for after in (values(policy), values(policy, winged)):
        assert [row[:2] for row in after] == [pytest.approx(row, abs=1e-5) for row in before]
        assert all(row[2] <= max(row[:2]) for row in after)
    axe, sword = values(policy, [{"place": 1, "weapon": one} for one in ("axe", "sword")])
    assert axe == pytest.approx(sword, abs=1e-5)
    assert policy.ok("", GROWTH, "PATCH")["actions"] == ["left", "right", "fly"]


def test_a_new_action_is_valued_by_its_own_results_in_a_game_of_chance(front):
    policy = front.create()
    chancy = [[0, action, luck, None, True] for action in (0, 1) for luck in (0, 1)] * 20
    policy.ok("/transitions", chancy)
    policy.ok("", {"add_actions": 1}, "PATCH")
    policy.ok("/transitions", [[0, 0, 1, None, True], *chancy, *[[0, 2, 0.75, None, True]] * 3])
    assert values(policy, [0])[0][2] == 0.75


def test_a_build_gets_only_the_actions_that_it_shows_it_knows(front):
    policy = front.create(actions=2)
    policy.ok("/transitions", {"state": 0, "action": 0, "reward": 0, "done": True, "id": "early"})
    policy.ok("", {"add_actions": 1}, "PATCH")
    policy.ok("/transitions", [[0, action, action, None, True] for action in (1, 2)] * 30)

    def answers(route, **more):
        return {policy.ok(route, {"state": 0} | more)["action"] for _ in range(30)}

    for route, more in product(("/act", "/step"), ({}, {"epsilon": 1}, {"mask": [1, 1]})):
        assert 2 not in answers(route, **more)
    assert answers("/act", known_actions=3) == answers("/act", mask=[1, 1, 1]) == {2}
    assert policy.ok("/q", {"states": [0]})["actions"] == [1]
    assert (
        policy.ok("/play", {"queries": [{"state": 0, "epsilon": 0}]})["choices"][0]["action"] == 1
    )
    for actions, status in ((2, 200), (3, 200), (1, 409), (4, 409)):
        assert policy.request("PUT", "", {"kind": "table", "actions": actions}).status == status


def test_a_retry_from_before_the_growth_counts_once(front):
    policy = front.create(fields=OLD)
    step = {"state": STATES[0], "action": 0, "reward": 1, "next_state": STATES[1], "id": "one"}
    policy.ok("/transitions", step)
    policy.ok("", GROWTH | {"add_actions": 1}, "PATCH")
    assert policy.ok("/transitions", step)["duplicates"] == 1


@BOTH
def test_a_rebuild_and_the_log_reach_across_the_growth(front, kind):
    policy = taught(front, kind)
    policy.ok("", GROWTH, "PATCH")
    new = {"place": 1, "weapon": "axe", "wings": True}
    for sender, reward in (("ann", 1), ("eve", 2)):
        steps = [[new, 2, reward, None, True]] * 5
        policy.ok("/transitions", steps, headers={"Qloop-Sender": sender})
    reply = policy.post("/rebuild", {"version": 1, "without": "eve"})
    until(lambda: "rebuilt" in [event["kind"] for event in policy.describe()["events"]], 60)
    assert reply.status in (200, 202)
    assert values(policy, [STATES[7]])[0][1] == pytest.approx(1, abs=0.3)
    if kind == "table":
        assert values(policy, [new])[0][2] == 1
    lines = list(map(json.loads, policy.request("GET", "/transitions").data.splitlines()))
    assert [lines[1]["state"], lines[-1]["state"]] == [STATES[0] | {"wings": False}, new]


@pytest.mark.parametrize(("kind", "ending"), [("table", "json"), ("dqn", "safetensors")])
def test_the_command_line_and_a_grown_file_grow_it_too(front, own_folder, kind, ending):
    policy, url = taught(front, kind), ("--url", front.url)
    before, old, new = values(policy), f"old.{ending}", f"new.{ending}"
    assert run("export", policy.name, old, *url).exit_code == 0
    assert (
        run("convert", old, new, "--add-fields", "wings=flag", "--add-actions", "fly").exit_code
        == 0
    )
    assert run("push", new, "--name", policy.name, *url).exit_code == 0
    assert "'wings']" in run("grow", policy.name, "--add-fields", "weapon=axe", *url).output
    assert policy.ok("/act", {"state": STATES[0], "skill": 0})["probability"] == 0.5
    assert run("push", old, "--name", policy.name, *url).exit_code == 0
    assert policy.describe()["fields"]["weapon"] == ["sword", "bow", "axe"]
    assert [row[:2] for row in values(policy)] == [pytest.approx(row, abs=1e-5) for row in before]


def test_a_list_grows_only_by_a_file_that_was_grown_from_it(front, own_folder):
    policy, other = (front.create("dqn", state_size=size) for size in (2, 3))
    url, before = ("--url", front.url), policy.q([1, 2])
    run("export", other.name, "other.safetensors", *url)
    assert (
        "give it a new name" in run("push", "other.safetensors", "--name", policy.name, *url).output
    )
    run("export", policy.name, "old.safetensors", *url)
    run("convert", "old.safetensors", "new.safetensors", "--add-inputs", 1)
    assert run("push", "new.safetensors", "--name", policy.name, *url).exit_code == 0
    assert policy.q([1, 2]) == policy.q([1, 2, 9]) == pytest.approx(before, abs=1e-5)


def test_a_version_that_cannot_grow_is_refused_and_learning_goes_on(front):
    policy = front.create("dqn", state_size=1)
    states, layers = VectorStates((1,)), (Linear(1, 2), Tanh())
    description = NetworkDescription(actions=Actions(2), states=states, layers=layers)
    fixed = Policy(description, blank_network(layers, states, np.random.default_rng(0)))
    until(lambda: policy.post("/versions").status == 201)
    version = policy.ok("/versions?trial=true", body=pack(fixed))["version"]
    assert "can grow" in policy.request("PATCH", "", {"add_actions": 1}).json()["detail"]
    policy.ok("/rollback", {"version": 1})
    policy.ok("", {"add_actions": 1}, "PATCH")
    assert policy.post("/rollback", {"version": version}).status == 409
    assert policy.ok("/transitions", [[0], 2, 1, [0]])["applied"]


@pytest.mark.parametrize(
    ("made", "asked", "cause"),
    [
        ({}, {"add_fields": {"wings": "flag"}}, "made without `fields`"),
        ({"fields": OLD}, {"add_fields": {"place": "flag"}}, "only its choices can grow"),
        ({"fields": OLD}, {"add_fields": {"speed": "number"}}, "speed: a table needs bins"),
        ({"fields": OLD}, {"add_fields": {"weapn": ["axe"]}}, "at least two choices"),
        ({"fields": OLD}, {"add_actions": 10_000}, "add_actions"),
        ({"fields": OLD}, {"add_actions": 1, "learning": {"gama": 1}}, "did you mean"),
    ],
)
def test_a_growth_that_cannot_be_changes_nothing(front, made, asked, cause):
    policy = front.create(**made)
    reply = policy.request("PATCH", "", asked)
    assert (reply.status, policy.describe()["actions"]) == (422, 2)
    assert cause in reply.json()["detail"]

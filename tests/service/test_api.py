"""The HTTP contract, from the front and from Flask alone."""

import gzip
import json

import jsonschema
import pytest

from ..policies import table_with

STEP = {"state": 0, "action": 1, "reward": 1, "next_state": 1}


def test_a_policy_is_created_listed_described_and_deleted(api):
    policy = api.create(actions=["left", "right"], learning={"alpha": 0.5})
    revision = policy.ok("/transitions", STEP | {"action": "right"})["revision"]
    about = policy.describe()
    assert (about["kind"], about["actions"]) == ("table", ["left", "right"])
    assert (about["learning"]["alpha"], about["version"], about["revision"]) == (0.5, 1, revision)
    assert about["transitions"] == {"stored": 1, "applied": 1}
    assert about in api.request("GET", "/v1/policies").json()["policies"]
    assert policy.ok("/act", {"state": 0}) == {
        "action": 1,
        "action_name": "right",
        "probability": 1,
        "known": True,
        "version": 1,
        "revision": revision,
    }
    assert policy.request("DELETE", "").status == 204
    assert policy.post("/act", {"state": 0}).status == 404
    assert policy.ok("", {"kind": "table", "actions": 3}, "PUT")["revision"] > revision
    assert policy.q(0) == [0, 0, 0]


def test_creating_an_existing_policy_changes_nothing(api):
    policy = table_with(api, {0: [1, 2]})
    same = policy.request("PUT", "", {"kind": "table", "actions": 2, "learning": {"alpha": 0.3}})
    assert (same.status, same.json()["learning"]["alpha"]) == (200, 1)
    assert policy.request("PUT", "", {"kind": "table", "actions": 3}).status == 409
    assert policy.q(0) == [1, 2]


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ({"actions": 2}, "kind"),
        ({"kind": "tree", "actions": 2}, "kind"),
        ({"kind": "table", "actions": 0}, "actions"),
        ({"kind": "table", "actions": ["a", "a"]}, "actions"),
        ({"kind": "table", "actions": 2, "learning": {"gama": 1}}, "learning.gama"),
        ({"kind": "table", "actions": 2, "learning": {"gamma": 1.5}}, "learning.gamma"),
        ({"kind": "dqn", "actions": 2}, "state_size"),
        ({"kind": "dqn", "actions": 2, "state_size": 2.5}, "state_size"),
        ({"kind": "dqn", "actions": 2, "statesize": 2}, "statesize"),
        ({"kind": "dqn", "actions": 2, "state_size": 2, "hidden": [0]}, "hidden"),
    ],
)
def test_a_bad_blank_policy_is_refused_by_field(api, message, field):
    reply = api.policy("never").request("PUT", "", message)
    assert (reply.status, reply.json()["field"]) == (422, field)
    assert api.policy("never").request("GET", "").status == 404


def test_many_states_are_answered_in_lists(api):
    policy = table_with(api, {0: [1, 2], 1: [4, 3]})
    reply = policy.ok("/q", {"states": [0, 1, 9], "masks": [[1, 0], None, [False, True]]})
    assert reply["q_values"] == [[1, 2], [4, 3], [0, 0]]
    assert (reply["actions"], reply["known"]) == ([0, 0, 1], [True, True, False])
    assert policy.ok("/q", {"state": 9})["known"] is False
    assert api.create("dqn", state_size=2).ok("/act", {"states": []})["actions"] == []


def test_spellings_of_a_state_share_a_row(api):
    policy = api.create(learning={"alpha": 1})
    policy.ok("/transitions", [[[1, 0], 1.0, 5, None, True], ["2", 0, 7, None, True]])
    assert policy.q([1.0, False]) == policy.q("(1, 0)") == [0, 5]
    assert policy.q(2.0) == [7, 0]


@pytest.mark.parametrize(
    ("route", "message", "field", "says"),
    [
        ("/act", {}, "state", "required"),
        ("/act", {"state": [0, 5, 1, 25, 0, 0, 0, 1]}, "state", "expected 4 numbers, got 8"),
        ("/act", {"state": [0, "1", 0, 0]}, "state", "expected 4 numbers"),
        ("/act", {"state": [0, None, 0, 0]}, "state", "expected 4 numbers"),
        ("/act", {"state": [0, 1e39, 0, 0]}, "state", "32-bit"),
        ("/act", {"state": [[0, 0], [0, 0]]}, "state", "shape"),
        ("/act", {"state": [0] * 4, "mask": [0, 0]}, "mask", "no action is legal"),
        ("/act", {"state": [0] * 4, "mask": [1]}, "mask", "expected 2 flags"),
        ("/act", {"state": [0] * 4, "mask": [1, 2]}, "mask", "1 and 0"),
        ("/act", {"state": [0] * 4, "epsilon": 2}, "epsilon", "0 to 1"),
        ("/q", {"states": [[0] * 4, [0]]}, "states[1]", "got 1"),
        ("/q", {"states": [[0] * 4], "masks": [[1, 1]] * 2}, "masks", "one for each"),
        ("/transitions", [[0] * 4, 2.5, 0, [0] * 4], "action", "0 to 1"),
        ("/transitions", [[0] * 4, -1, 0, [0] * 4], "action", "0 to 1"),
        ("/transitions", [[0] * 4, 2, 0, [0] * 4], "action", "0 to 1"),
        ("/transitions", [[0] * 4, True, 0, [0] * 4], "action", "0 to 1"),
        ("/transitions", [[0] * 4, 0, "1", [0] * 4], "reward", "a number"),
        ("/transitions", [[0] * 4, 0, 1e39, [0] * 4], "reward", "32-bit"),
        ("/transitions", [[0] * 4, 0, 0, None], "next_state", "unless terminated"),
        ("/transitions", [[0] * 4, 0, 0, None, "yes"], "terminated", "true or false"),
        ("/transitions", [[[0] * 4, 0, 0, [0] * 4], [[0], 0, 0, [0] * 4]], "[1].state", "got 1"),
        ("/transitions", {"transitions": [{}]}, "transitions[0].state", "required"),
        ("/transitions?wait=soon", [], "wait", "stored or applied"),
        ("/step", {"state": [0] * 4, "action": 0}, "reward", "required"),
    ],
)
def test_bad_input_names_its_field_and_is_not_stored(api, route, message, field, says):
    policy = api.create("dqn", state_size=4)
    reply = policy.post(route, message)
    assert (reply.status, reply.headers["Content-Type"]) == (422, "application/problem+json")
    assert reply.json()["field"] == field
    assert says in reply.json()["detail"]
    assert policy.describe()["transitions"]["stored"] == 0


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"", "empty"),
        (b"%7B%22state%22%3A3%7D", "URL-encoded; send it raw"),
        (b'{"state": 1, "reward": NaN}', "reward: NaN"),
        (b'{"state": [0, -Infinity]}', "state: -Infinity"),
        (b'{"state": 1, "reward": 1e999}', "reward: 1e999"),
        (b'{"state": "\xff"}', "state: not valid UTF-8"),
        (b"{state: 3}", "double quotes"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=range(8),
)
def test_a_body_that_is_not_json_is_explained(api, body, says):
    reply = api.create().post("/transitions", body=body)
    assert reply.status == 400
    assert says in reply.json()["detail"]


@pytest.mark.parametrize(
    "options",
    [
        {"headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"headers": {"Content-Type": "text/plain; charset=UTF-8"}},
        {"body": b'\xef\xbb\xbf{"state": 3}'},
        {"body": [b'{"sta', b'te": 3}'], "chunked": True},
        {"body": b'{"state": 3, "mask": [], "masks": null, "states": [], "episode": ""}'},
    ],
)
def test_json_is_read_however_it_is_sent(api, options):
    policy = table_with(api, {3: [0, 1]})
    assert policy.ok("/act", **{"body": b'{"state": 3}', **options})["action"] == 1


def test_unset_fields_are_as_if_left_out(api):
    policy = api.create(learning={"alpha": 1})
    unset = {"next_state": [], "next_mask": [], "id": "", "episode": "", "truncated": None}
    for _ in range(2):
        assert policy.ok("/transitions", STEP | unset | {"done": True})["accepted"] == 1


def test_an_empty_batch_is_accepted(api):
    assert api.create().ok("/transitions", {"transitions": []})["accepted"] == 0


def test_an_unknown_policy_lists_near_names(api):
    policy = api.create()
    policy.q(0)
    reply = api.policy(policy.name[:-1]).post("/act", {"state": 0})
    assert reply.status == 404
    assert policy.name in reply.json()["detail"]


def test_wrong_routes_and_methods_are_problems_too(api):
    assert api.request("GET", "/nothing").json()["status"] == 404
    reply = api.create().request("GET", "/act")
    assert (reply.json()["status"], "POST" in reply.headers["Allow"]) == (405, True)


def test_min_revision_waits_for_what_was_only_stored(api):
    policy = api.create(learning={"alpha": 1})
    receipt = policy.ok("/transitions?wait=stored", STEP)
    assert receipt["applied"] is False
    assert policy.ok("/q", {"state": 0, "min_revision": receipt["revision"]})["q_values"] == [0, 1]


def test_a_revision_that_does_not_exist_is_refused(api):
    assert (
        api.create().post("/act", {"state": 0, "min_revision": 99}).json()["field"]
        == "min_revision"
    )


def test_steps_play_an_episode_and_learn_from_it(api):
    policy = api.create(actions=3, learning={"alpha": 1})
    first = policy.ok("/step", {"state": 0, "mask": [0, 1, 0], "episode": "e"})
    assert (first["action"], first["epsilon"]) == (1, 1)
    assert policy.ok("/step", STEP | {"next_mask": [0, 0, 1], "episode": "e"})["action"] == 2
    ending = {"state": 1, "action": 2, "reward": 5, "terminated": True, "episode": "e"}
    assert "action" not in policy.ok("/step?wait=applied", ending)
    assert (policy.q(0), policy.q(1)) == ([0, 1, 0], [0, 0, 5])
    assert policy.describe()["live"]["mean_return"] == 6


def test_a_blank_policy_explores_less_as_it_learns(api):
    policy = api.create(learning={"epsilon_steps": 10, "epsilon_floor": 0.2})
    for expected in (0.6, 0.2, 0.2):
        policy.ok("/transitions", [STEP] * 5)
        assert policy.ok("/step", {"state": 0})["epsilon"] == pytest.approx(expected)


def test_a_sarsa_step_learns_from_the_action_that_it_answers(api):
    policy = table_with(api, {1: [100, 1]}, algo="sarsa", epsilon=1)
    for _ in range(8):
        action = policy.ok("/step?wait=applied", STEP)["action"]
        assert policy.q(0)[1] == pytest.approx([91, 1.9][action])
    assert policy.post("/transitions", STEP).json()["field"] == "next_action"


def test_interleaved_episodes_each_count_their_own_return(api):
    policy = api.create()
    policy.ok("/step", {"state": 0, "episode": "never played"})
    begun = [STEP | {"episode": number, "reward": number} for number in range(1000)]
    ended = [STEP | {"episode": number, "done": True} for number in range(1000)]
    policy.ok("/transitions", begun + ended)
    live = policy.describe()["live"]
    assert (live["episodes"], live["mean_return"]) == (1000, 950.5)


def test_a_stream_keeps_good_lines_and_numbers_bad_ones(api):
    policy = api.create(learning={"alpha": 1})
    lines = [
        b"\xef\xbb\xbf[0,0,1,9]",
        b"",
        b"[1,5,1,9]",
        b"oops",
        b"[[2,0,2,9],[3,0,3,9]]",
        b"[4,0,4,9]",
    ]
    reply = policy.stream(b"\r\n".join(lines))
    summary = reply.json()
    assert (reply.status, summary["line"], summary["accepted"], summary["rejected"]) == (
        422,
        6,
        4,
        2,
    )
    assert [(e["line"], e.get("field")) for e in summary["errors"]] == [(3, "action"), (4, None)]
    assert [policy.q(state)[0] for state in range(5)] == [1, 0, 2, 3, 4]


def test_a_long_chunked_stream_is_counted_whole(api):
    policy = api.create()
    body = b"".join(json.dumps(STEP | {"state": n}).encode() + b"\n" for n in range(30_000))
    reply = policy.stream(body[start : start + 7001] for start in range(0, len(body), 7001))
    assert (reply.status, reply.json()["accepted"]) == (200, 30_000)
    assert policy.describe()["transitions"]["applied"] == 30_000


def test_running_totals_end_with_the_whole_count(api):
    reply = api.create().stream(b"[0,0,1,1]\nbad\n[0,0,1,1]", Accept="application/x-ndjson")
    reports = [json.loads(line) for line in reply.data.splitlines()]
    assert [reports[-1][name] for name in ("line", "accepted", "rejected")] == [3, 2, 1]
    assert [error["line"] for report in reports for error in report["errors"]] == [2]


def test_the_api_describes_itself(api):
    document = api.request("GET", "/openapi.json").json()
    assert {"get", "put", "delete"} <= document["paths"]["/v1/policies/{name}"].keys()
    transition = document["components"]["schemas"]["Transition"]
    assert transition["required"] == ["action", "reward", "state"]
    assert b"swagger" in api.request("GET", "/docs").data
    assert api.request("GET", "/healthz").status == 200


def test_replies_have_exactly_the_documented_fields(serve):
    service = serve("--rate-limit", 1000, env={"QLOOP_ADMIN_KEY": "k" * 40})
    service.headers = {"Authorization": f"Bearer {'k' * 40}"}
    document = service.request("GET", "/openapi.json").json()
    schemas, unseen = document["components"]["schemas"], {}
    for operation in (one for path in document["paths"].values() for one in path.values()):
        for response in operation["responses"].values() if "responses" in operation else ():
            for content in response.get("content", {}).values():
                name = content["schema"]["$ref"].rpartition("/")[2]
                unseen[name] = set(schemas[name]["properties"])
                schemas[name]["additionalProperties"] = False

    def check(method, path, message=None, name="game", **options):
        reply = service.request(method, path.format(name=name), message, **options)
        responses = document["paths"][path.partition("?")[0]][method.lower()]["responses"]
        content = responses[str(reply.status) if reply.status < 400 else "default"]["content"]
        schema = content[reply.headers["Content-Type"]]["schema"]
        jsonschema.validate(reply.json(), schema | {"components": document["components"]})
        unseen[schema["$ref"].rpartition("/")[2]] -= reply.json().keys()

    policy = "/v1/policies/{name}"
    check("PUT", policy, {"kind": "dqn", "actions": 2, "state_size": 1}, name="network")
    check("PUT", policy, {"kind": "table", "actions": ["left", "right"]})
    for route in ("act", "q"):
        for query in ({"state": [0]}, {"states": [[0], [1]]}):
            check("POST", f"{policy}/{route}", query)
            check("POST", f"{policy}/{route}", query, name="network")
    check("POST", f"{policy}/step", {"states": [0]})
    check("POST", f"{policy}/step?wait=applied", STEP)
    check("POST", f"{policy}/transitions", STEP, headers={"Content-Type": "application/x-ndjson"})
    check("POST", f"{policy}/versions", {})
    check("POST", f"{policy}/rebuild", {"version": 1, "without": "nobody"})
    check("POST", f"{policy}/rollback", {"version": 1})
    check("PATCH", policy, {"learning": {"paused": True}})
    check("POST", f"{policy}/step?wait=applied", STEP)
    check("POST", f"{policy}/transitions", STEP)
    stretch = {"states": [0, 1], "actions": [0], "rewards": [1]}
    check("POST", f"{policy}/play?wait=applied", {"batches": [{"id": 1, "episodes": [stretch]}]})
    token = service.request("POST", "/v1/tokens", {"player": "bo"}).json()["token"]
    check("PUT", policy, {"actions": 2}, headers={"Authorization": f"Bearer {token}"})
    for route in ("", "/versions", "/senders", "/activity", "/table"):
        check("GET", policy + route)
    for path in ("/v1/policies", "/v1/verdicts", "/healthz", "/readyz"):
        check("GET", path)
    check("POST", "/v1/tokens", {"player": "ann"})
    check("POST", f"{policy}/act", {})
    check("POST", f"{policy}/act", {"state": 0}, name="gaem")
    service.freeze_learner()
    check("PATCH", policy, {"learning": {"paused": False}})
    for _ in range(5):  # the rate limit allows one such batch every two seconds
        check("POST", f"{policy}/transitions?wait=stored", [STEP] * 2000)
    assert not {name: fields for name, fields in unseen.items() if fields}


def test_a_misspelt_query_parameter_is_refused_and_changes_nothing(api):
    policy = table_with(api, {0: [1, 2]})
    upload = table_with(api, {0: [5, 0]}).request("GET", "/export").data
    for reply, meant in [
        (policy.post("/versions?trail=true", body=upload), "'trial'"),
        (policy.request("GET", "/export?verison=1"), "'version'"),
        (policy.post("/transitions?wiat=stored", STEP), "'wait'"),
        (policy.post("/act?epsilon=1", {"state": 0}), "'epsilon'"),
    ]:
        assert (reply.status, meant in reply.json()["detail"]) == (422, True), reply.data
    assert policy.ok("/q?_=1700000000", {"state": 0})["q_values"] == [1, 2]


def test_a_compressed_body_is_refused_as_such(api):
    body, headers = gzip.compress(b'{"state": 0}'), {"Content-Encoding": "gzip"}
    reply = api.create().post("/act", body=body, headers=headers)
    assert (reply.status, "uncompressed" in reply.json()["detail"]) == (415, True)

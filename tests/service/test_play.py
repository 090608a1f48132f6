"""The two routes that the clients use: /play and /local."""

import json

import pytest

from ..players import as_player, locked_service
from ..services import until


def batch(name="b1", **stretch):
    steps = {"states": [0, 1, 2, None], "actions": [0, 1, 0], "rewards": [1, 2, 3]}
    return {"batches": [{"id": name, "episodes": [steps | {"terminated": True} | stretch]}]}


def logged(policy, *fields):
    lines = map(json.loads, policy.request("GET", "/transitions").data.splitlines()[1:])
    return [tuple(map(line.get, fields)) for line in lines]


def download(policy, tag=""):
    return policy.request("GET", "/local", headers={"If-None-Match": tag})


def test_a_batch_is_learned_once_and_queries_are_answered(api):
    policy = api.create(learning={"alpha": 1, "epsilon": 0})
    queries = [{"state": 1, "mask": [False, True]}, {"state": 1.5}]
    reply = policy.ok("/play?wait=applied", batch() | {"queries": queries})
    assert (reply["accepted"], reply["choices"][0]["action"]) == (3, 1)
    assert "not a whole number" in reply["choices"][1]["detail"]
    assert policy.ok("/play", batch())["duplicates"] == 3
    assert logged(policy, "state", "reward", "terminated") == [
        (0, 1, False),
        (1, 2, False),
        (2, 3, True),
    ]
    assert policy.q(2) == [3, 0]


@pytest.mark.parametrize(
    ("fault", "kept", "says"),
    [
        ({"rewards": [1, "x", 3]}, [1, 3], "reward"),
        ({"actions": [0, 1, 7]}, [1, 2], "action"),
        ({"states": [0, 1.5, 2, None]}, [3], "state"),
        ({"masks": [[0, 0], None, [0, 0]]}, [2, 3], "no action is legal"),
        ({"terminated": False}, [1, 2], "next_state"),
    ],
)
def test_a_bad_step_is_named_and_costs_no_other(front, fault, kept, says):
    policy = front.create()
    reply = policy.ok("/play", batch(**fault))
    assert (reply["rejected"], says in reply["errors"][0]) == (3 - len(kept), True)
    assert logged(policy, "reward") == [(reward,) for reward in kept]


@pytest.mark.parametrize("fault", [{"rewards": [1]}, {"actions": []}, {"reward": 1}, {"masks": 1}])
def test_a_batch_of_the_wrong_form_is_refused(front, fault):
    reply = front.create().post("/play", batch(**fault))
    assert (reply.status, reply.json()["field"]) == (422, "batches")


def test_a_download_has_only_what_has_changed(api):
    policy = api.create(learning={"alpha": 1})
    policy.ok("/transitions", [[state, 0, 1, None, True] for state in range(100)])
    whole = download(policy).json()
    assert (len(whole["values"]["rows"]), download(policy, whole["tag"]).status) == (100, 304)
    policy.ok("/transitions", [7, 1, 5, None, True])
    change = download(policy, whole["tag"]).json()
    assert (change["partial"], change["values"]["rows"]) == (True, {"7": [1, 5]})
    policy.ok("/rollback", {"version": 1})
    anew = download(policy, change["tag"]).json()
    assert (anew["partial"], anew["values"]["rows"]) == (False, {})


def test_a_copy_of_another_policy_of_that_name_is_never_taken_for_current(front):
    policy = front.create()
    tag = download(policy).json()["tag"]
    policy.request("DELETE", "")
    policy.ok("", {"kind": "table", "actions": 3}, "PUT")
    assert download(policy, tag).json()["partial"] is False


def test_a_proven_network_is_not_sent_again_and_old_copies_prove_nothing(tmp_path, trained):
    with locked_service(tmp_path, trained / "cartpole.pt") as service:
        policy, state = service.policy("cartpole"), [0, 0, 0.1, 0]
        until(lambda: policy.post("/transitions", []).status == 200)
        policy.ok("", {"learning": {"download": True}}, "PATCH")
        players = [as_player(policy, name) for name in "abc"]
        action = policy.ok("/act", {"state": state})["action"]

        def lose(version):
            game = {"states": [state] * 4, "actions": [action] * 3, "rewards": [1] * 3}
            for number in range(20):
                for player in players:
                    sent = batch(f"{version} {number}", **game, version=version, episode=number)
                    player.post("/play?wait=applied", sent)
            return "fallen" in [event["kind"] for event in policy.describe()["events"]]

        players[0].post("/transitions", [state, action, 1, state])
        tag = download(players[0]).json()["tag"]
        assert not lose(version=99)
        assert "values" not in download(players[0], tag).json()
        assert lose(version=1)


def test_batches_have_a_rate_limit_of_their_own(serve):
    policy = serve("--rate-limit", 100).create()
    many = {"states": [0] * 1001, "actions": [0] * 1000, "rewards": [0] * 1000}
    replies = [policy.post("/play", batch(name, **many)) for name in "abc"]
    assert [reply.status for reply in replies] == [200, 200, 429]


@pytest.mark.parametrize("origin", ["https://game.example", "null"])
def test_a_page_that_is_turned_away_is_logged_with_the_option(serve, origin):
    service = serve()
    service.create().post("/play", {}, headers={"Origin": origin})
    until(lambda: "--origins" in service.log)


def test_a_full_table_leaves_out_only_the_steps_from_new_states(serve):
    policy = serve("--max-states", 2).create()
    policy.ok("/transitions", [[state, 0, 0, None, True] for state in (0, 2)])
    reply = policy.ok("/play", batch())
    assert (reply["accepted"], "the table is full" in reply["errors"][0]) == (2, True)


def test_a_token_that_may_only_act_gets_its_actions_and_teaches_nothing(tmp_path):
    with locked_service(tmp_path) as service:
        policy = service.create()
        token = service.request("POST", "/v1/tokens", {"player": "a", "role": "act"}).json()[
            "token"
        ]
        asked = batch() | {"queries": [{"state": 0}]}
        reply = policy.post("/play", asked, headers={"Authorization": f"Bearer {token}"})
        assert (reply.status, len(reply.json()["choices"]), logged(policy)) == (403, 1, [])

"""Keys, tokens, the rule for a service with no keys, CORS, metrics and logs."""

import json
import re
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed, InvalidStatus

from qloop.service.api.access import ACT, ADMIN, LEARN, Key, Keyring, _signer, digest_of
from qloop.service.api.origins import check_local
from qloop.service.api.replies import Problem
from qloop.service.app import create_app

from ..services import Client, Duplex, Service, qloop, until

ADMIN_KEY = "a-secret-from-the-environment"
STEP = {"state": 0, "action": 0, "reward": 1, "next_state": 1}
ROLES = [None, "act", "learn", "admin"]
POLICY = "/v1/policies/<name>"
# Every other route needs an admin.
LEAST_ROLE = {
    **dict.fromkeys(
        [("POST", f"{POLICY}/act"), ("POST", f"{POLICY}/q"), ("GET", f"{POLICY}/stream")], "act"
    ),
    **dict.fromkeys([("POST", f"{POLICY}/step"), ("POST", f"{POLICY}/transitions")], "learn"),
    **dict.fromkeys([("GET", path) for path in ("/healthz", "/readyz", "/openapi.json")]),
    **dict.fromkeys(
        [("GET", path) for path in ("/", "/dashboard/<path:file>", "/clients/<path:file>")]
    ),
    **dict.fromkeys([("GET", "/v2/health/live"), ("GET", "/v2/health/ready")]),
    ("GET", "/v2"): "act",
    ("POST", f"{POLICY}/play"): "act",
    **{
        (method, f"/v2/models/<name>{version}{route}"): "act"
        for version in ("", "/versions/<version>")
        for method, route in (("GET", ""), ("GET", "/ready"), ("POST", "/infer"))
    },
    **dict.fromkeys([("GET", "/docs/"), ("GET", "/docs/<path:path>")]),
}


def holding(service, key):
    return Client(service.url, {"Authorization": f"Bearer {key}"} if key else {})


def new_key(service, name, *options):
    return qloop("keys", "create", name, *options, cwd=service.log_file.parent).stdout.strip()


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    options = [
        "--workers",
        2,
        "--log-requests",
        "--log-format",
        "json",
        "--origins",
        "https://game.example",
    ]
    service = Service(
        tmp_path_factory.mktemp("locked"), *options, env={"QLOOP_ADMIN_KEY": ADMIN_KEY}
    )
    service.keys = {
        role: role and new_key(service, f"the-{role}", "--role", role) for role in ROLES
    }
    service.headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
    yield service
    service.kill()
    assert not any(key in service.log for key in [ADMIN_KEY, *filter(None, service.keys.values())])


@pytest.mark.parametrize("role", ROLES)
def test_every_route_admits_exactly_the_roles_that_it_should(locked, role):
    client, walked = holding(locked, locked.keys[role]), set()
    for rule in create_app(SimpleNamespace()).url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            path = re.sub(r"<[^>]+>", locked.create().name, rule.rule)
            least = LEAST_ROLE.get((method, rule.rule), "admin")
            # Small, large and streamed bodies each come through a different door.
            for body, kind in (
                (b"{}", "text/plain"),
                (b" " * 2**19, "text/plain"),
                (b"", "application/x-ndjson"),
            ):
                status = client.request(
                    method, path, body=body, headers={"Content-Type": kind}
                ).status
                if ROLES.index(role) >= ROLES.index(least):
                    assert status not in (403, 500), (method, rule.rule)
                    assert status != 401 or (role is None and len(body) > 2), (method, rule.rule)
                else:
                    assert status == (403 if role else 401), (method, rule.rule)
            walked.add((method, rule.rule))
    assert walked > LEAST_ROLE.keys()


def test_the_hot_path_checks_keys_too(serve):
    service = serve(env={"QLOOP_ADMIN_KEY": ADMIN_KEY})
    name = holding(service, ADMIN_KEY).create().name
    actor = holding(service, new_key(service, "actor", "--role", "act")).policy(name)
    assert [actor.post(route, STEP).status for route in ("/step", "/transitions")] == [403, 403]
    assert holding(service, "wrong").policy(name).post("/act", {"state": 0}).status == 401
    assert actor.post("/act", {"state": 0}).status == 200
    qloop("keys", "revoke", "actor", cwd=service.log_file.parent)
    assert actor.post("/act", {"state": 0}).status == 401


def test_a_websocket_brings_its_key_in_a_header_or_in_its_first_message(locked):
    policy, act = locked.create(), {"op": "act", "state": 0}

    def replies(*messages, **options):
        with holding(locked, None).policy(policy.name).socket(**options) as socket:
            for message in messages:
                socket.send(json.dumps(message))
            return [json.loads(socket.recv(10)).get("status", 200) for _ in messages]

    key = locked.keys["act"]
    assert replies(
        act, {"op": "step", **STEP}, additional_headers=holding(locked, key).headers
    ) == [200, 403]
    assert (
        replies({"op": "auth", "key": key}, act) == replies(act | {"key": key}, act) == [200, 200]
    )
    assert replies(act) == replies({"key": "wrong"}) == [401]
    with pytest.raises(InvalidStatus, match="401"):
        replies(additional_headers=holding(locked, "wrong").headers)


def test_a_key_can_be_limited_to_some_policies(locked):
    mine, other = locked.create(), locked.create()
    client = holding(locked, new_key(locked, "limited", "--role", "admin", "--policy", mine.name))
    assert [one["name"] for one in client.request("GET", "/v1/policies").json()["policies"]] == [
        mine.name
    ]
    assert client.policy(other.name).post("/act", {"state": 0}).status == 403
    assert client.request("GET", "/metrics").status == 403
    assert (
        client.request("POST", "/v1/tokens", {"player": "p", "policies": [other.name]}).status
        == 403
    )
    player = holding(locked, client.request("POST", "/v1/tokens", {"player": "p"}).json()["token"])
    assert [player.policy(one.name).post("/step", STEP).status for one in (mine, other)] == [
        200,
        403,
    ]


def test_only_an_admin_is_told_near_names(locked):
    name = locked.create().name
    locked.policy(name).q(0)
    reply = holding(locked, locked.keys["learn"]).policy(name[:-1]).post("/act", {"state": 0})
    assert (reply.status, name in reply.data.decode()) == (404, False)


def test_a_token_names_its_player_expires_and_cannot_be_altered(locked):
    policy = locked.create()
    minted = locked.request("POST", "/v1/tokens", {"player": "ann", "seconds": 1}).json()
    player = holding(locked, minted["token"]).policy(policy.name)
    player.ok("/transitions", STEP, headers={"Qloop-Sender": "bob"})
    assert (
        json.loads(policy.request("GET", "/transitions").data.splitlines()[1])["sender"]
        == "player/ann"
    )
    assert player.request("GET", "").status == 403
    issuer, payload, signature = minted["token"].split(".", 2)
    forged = holding(locked, f"{issuer}.{payload[:-2]}AA.{signature}").policy(policy.name)
    assert forged.post("/act", {"state": 0}).status == 401
    until(lambda: time.time() > minted["expires"])
    assert "expired" in player.post("/act", {"state": 0}).json()["detail"]


def test_revoking_a_key_ends_its_streams_and_tokens(locked):
    policy, key = locked.create(), new_key(locked, "backend", "--role", "admin")
    token = holding(locked, key).request("POST", "/v1/tokens", {"player": "p"}).json()["token"]
    folder = locked.log_file.parent
    assert re.search(r"backend +admin", qloop("keys", "list", cwd=folder).stdout)
    assert not any(key.encode() in file.read_bytes() for file in (folder / "qloop-data").iterdir())
    with (
        closing(Duplex(policy, "", f"Authorization: Bearer {key}")) as stream,
        policy.socket(additional_headers={}) as socket,
    ):
        socket.send(json.dumps({"key": token}))
        stream.send(b"[0,0,1,1]\n")
        assert (json.loads(socket.recv(10)), stream.totals()["accepted"]) == (
            {"authorized": True},
            1,
        )
        qloop("keys", "revoke", "backend", cwd=folder)
        socket.send(json.dumps({"op": "step", **STEP}))
        stream.send(b"[0,0,1,1]\n")
        assert (json.loads(socket.recv(10))["status"], stream.totals()["status"]) == (401, 401)
        with pytest.raises(ConnectionClosed):
            socket.recv(10)
    assert policy.describe()["transitions"]["stored"] == 1


def test_play_works_with_a_key_that_may_only_learn(locked):
    options = [
        locked.create(actions=4).name,
        "--env",
        "GridWorld-v0",
        "--learn",
        "--url",
        locked.url,
    ]
    assert "mean return" in qloop("play", *options, env={"QLOOP_KEY": locked.keys["learn"]}).stdout
    assert "QLOOP_KEY" in qloop("play", *options, check=False).stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Origin": "https://evil.example"},
        {"Origin": "null"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
    ],
    ids=str,
)
def test_with_no_keys_only_this_machine_is_answered(api, headers):
    policy = api.create()
    for reply in (
        policy.post("/transitions", STEP, headers=headers),
        policy.stream(b"[0,0,1,1]", **headers),
        policy.request("DELETE", "", headers=headers),
    ):
        assert (reply.status, "Access-Control-Allow-Origin" in reply.headers) == (403, False)
    assert policy.describe()["transitions"]["stored"] == 0
    assert api.request("GET", "/healthz", headers=headers).status == 200


def test_with_no_keys_a_foreign_page_cannot_open_the_websocket(front):
    with (
        pytest.raises(InvalidStatus, match="403"),
        front.create().socket(origin="https://evil.example"),
    ):
        pass


def test_with_no_keys_another_machine_is_refused():
    with pytest.raises(Problem, match="another machine"):
        check_local("192.0.2.1", "1.1", {"host": "localhost"}, ())


def test_listening_on_other_addresses_makes_a_key_and_shows_it_once(serve):
    service = serve("--host", "0.0.0.0")
    key = service.await_log(r"only once: (\S+)")[1]
    assert service.request("GET", "/v1/policies").status == 401
    assert holding(service, key).request("GET", "/v1/policies").status == 200
    service.stop()
    assert "qk_" not in serve("--host", "0.0.0.0").log


def test_a_local_page_gets_cors_headers_also_on_errors(api):
    policy, origin = api.create(), {"Origin": "http://localhost:5173"}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    preflight = policy.request("OPTIONS", "/act", headers=origin | asking)
    assert "Content-Type" in preflight.headers["Access-Control-Allow-Headers"]
    replies = [
        preflight,
        *(policy.post("/act", {"state": state}, headers=origin) for state in (0, 0.5)),
    ]
    replies += [policy.stream(b"bad", **origin), api.request("GET", "/nothing", headers=origin)]
    assert [reply.status for reply in replies] == [200, 200, 422, 422, 404]
    assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {origin["Origin"]}


def test_other_pages_get_cors_headers_only_if_named(locked):
    for origin, allowed in (("https://game.example", True), ("https://other.example", False)):
        reply = holding(locked, None).request("GET", "/v1/policies", headers={"Origin": origin})
        assert (reply.status, "Access-Control-Allow-Origin" in reply.headers) == (401, allowed)


def test_metrics_add_up_over_workers(serve):
    service = serve("--workers", 3)
    name = service.create().name
    for number in range(60):
        Client(service.url).policy(name).post("/act", {"state": number / 2})
    service.policy(name).ok("/transitions", [STEP | {"done": True, "reward": 7}] * 3)
    families = text_string_to_metric_families(service.request("GET", "/metrics").data.decode())
    found = {
        (one.name, *one.labels.values()): one.value for family in families for one in family.samples
    }
    assert (
        found["qloop_requests_total", "act", "200"]
        == found["qloop_requests_total", "act", "422"]
        == 30
    )
    assert found["qloop_request_seconds_count", "act"] == 60
    assert (found["qloop_transitions_applied_total", name], found["qloop_learner_lag", name]) == (
        3,
        0,
    )
    assert (found["qloop_episode_return", name], found["qloop_learners",]) == (7, 1)


def test_requests_are_logged_as_json_with_their_ids(locked):
    policy = locked.create()
    reply = policy.post("/act?_=hidden", {"state": 0}, headers={"X-Request-Id": "trace-1"})
    line = until(
        lambda: [
            one
            for one in map(json.loads, locked.log.splitlines())
            if one.get("request_id") == "trace-1"
        ]
    )[0]
    assert (line["path"], line["status"], line["sender"]) == (f"{policy.path}/act", 200, "supplied")
    assert (reply.headers["X-Request-Id"], "hidden" in locked.log) == ("trace-1", False)


@pytest.mark.parametrize(("role", "scope"), [(ACT, ("a",)), (ACT, None), (ADMIN, ("a",))])
def test_a_key_cannot_sign_itself_more_than_it_may_mint(role, scope):
    keyring = Keyring([key := Key("k", digest_of("secret"), role, scope)])
    with pytest.raises(Problem, match="not known"):
        keyring.grant("qt_k." + _signer(key).dumps(["someone", LEARN, None, time.time() + 60]))


def test_a_token_is_never_an_admin():
    keyring = Keyring([key := Key("k", digest_of("secret"), ADMIN)])
    token = "qt_k." + _signer(key).dumps(["someone", ADMIN, None, time.time() + 60])
    assert keyring.grant(token).role == LEARN


def test_a_blocked_player_is_refused_and_the_others_are_not(locked):
    policy, folder = locked.create(), locked.log_file.parent
    tokens = [locked.request("POST", "/v1/tokens", {"player": one}).json() for one in ("eve", "al")]
    players = [holding(locked, one["token"]).policy(policy.name) for one in tokens]
    statuses = []
    for options in (["player/eve"], ["eve", "--undo"]):
        qloop("keys", "block", *options, cwd=folder)
        statuses.append([player.post("/transitions", STEP).status for player in players])
    assert statuses == [[403, 200], [200, 200]]
    new_key(locked, "cabinet", "--role", "learn")
    assert "is a key" in qloop("keys", "block", "cabinet/bob", cwd=folder, check=False).stderr


def test_blocking_shows_in_the_senders_and_a_misspelt_name_is_pointed_out(locked):
    policy, folder = locked.create(), locked.log_file.parent
    token = locked.request("POST", "/v1/tokens", {"player": "mallory"}).json()["token"]
    holding(locked, token).policy(policy.name).ok("/transitions", STEP)
    assert "Nobody of that name" in qloop("keys", "block", "malory", cwd=folder).stderr
    assert qloop("keys", "block", "mallory", cwd=folder).stderr == ""
    listed = qloop("senders", policy.name, "--url", locked.url, env={"QLOOP_KEY": ADMIN_KEY})
    assert "player/mallory (blocked)" in listed.stdout

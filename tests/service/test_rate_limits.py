"""How much one sender may send."""

import time

import pytest

from ..services import Client, Service

ADMIN_KEY = "a-secret-from-the-environment"
STEP = [0, 0, 1, 1]


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("limited"), env={"QLOOP_ADMIN_KEY": ADMIN_KEY})
    yield Client(service.url, {"Authorization": f"Bearer {ADMIN_KEY}"})
    service.kill()


def as_player(policy, who=""):
    minted = policy.client.request("POST", "/v1/tokens", {"player": policy.name + who}).json()
    player = Client(policy.client.url, {"Authorization": f"Bearer {minted['token']}"})
    return player.policy(policy.name)


def test_each_sender_has_its_own_limit(serve):
    service = serve("--rate-limit", 0.1, env={"QLOOP_ADMIN_KEY": ADMIN_KEY})
    policy = Client(service.url, {"Authorization": f"Bearer {ADMIN_KEY}"}).create()
    greedy, modest = as_player(policy, "a"), as_player(policy, "b")
    assert greedy.post("/step", STEP).status == 200
    step = greedy.post("/step", STEP)
    assert (step.status, "action" in step.json()) == (429, True)
    assert 1 < step.json()["retry_after"] <= int(step.headers["Retry-After"]) <= 10
    assert greedy.post("/act", {"state": 0}).status == 429
    assert greedy.post("/transitions", [{"is": "not even checked"}]).status == 429
    assert modest.post("/step", STEP).status == 200
    assert policy.post("/act", {"states": [0] * 64}).status == 413


def test_one_request_cannot_pass_the_limit(admin):
    policy = admin.create()
    reply = as_player(policy).post("/transitions", [STEP] * 2001)
    assert (reply.status, "2,000" in reply.json()["detail"]) == (413, True)
    assert policy.ok("/transitions", [STEP] * 2001)["accepted"] == 2001
    assert policy.describe()["transitions"]["stored"] == 2001


def test_waiting_as_long_as_a_refusal_says_is_enough(admin):
    player, batch = as_player(admin.create()), [STEP] * 2000
    replies = (player.post("/transitions?wait=stored", batch) for _ in range(20))
    refused = next(reply for reply in replies if reply.status == 429)
    time.sleep(int(refused.headers["Retry-After"]))
    assert player.ok("/transitions", batch)["accepted"] == 2000


def test_a_stream_is_slowed_to_the_limit_even_within_one_line(admin):
    player, began = as_player(admin.create()), time.monotonic()
    assert player.stream(str([STEP] * 3000).encode()).json()["accepted"] == 3000
    assert time.monotonic() - began >= 1


def test_a_player_cannot_fill_a_table_with_long_states(admin):
    policy = admin.create()
    player = as_player(policy)
    batches = [[[f"s{at}-{n}".ljust(16_000, "x"), 0, 1, 0] for n in range(200)] for at in range(2)]
    assert player.ok("/transitions", batches[0])["accepted"] == 200
    refused = player.post("/transitions", batches[1])
    assert (refused.status, "new to a table" in refused.json()["detail"]) == (429, True)
    assert int(refused.headers["Retry-After"]) > 400
    assert player.ok("/transitions", batches[0][:10])["accepted"] == 10
    assert as_player(policy, "another").ok("/transitions", batches[1])["accepted"] == 200


def test_a_players_bytes_are_limited_for_a_network_too(admin):
    player, state = as_player(admin.create("dqn", state_size=10_000, hidden=[2])), [0] * 10_000
    reply = player.post("/transitions", [[state, 0, 1, state]] * 105)
    assert (reply.status, "bytes of states" in reply.json()["detail"]) == (413, True)

"""What only the event-loop front does: duplex streams, the WebSocket, and its own HTTP handling."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import parse_headers
from socket import IPPROTO_TCP, TCP_NODELAY

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from ..policies import table_with
from ..services import Duplex, until


def post(policy, route, message, *headers):
    body = json.dumps(message).encode()
    return policy.head(route, f"Content-Length: {len(body)}", *headers) + body


def bodies(connection):
    """Every JSON body until the service closes the connection."""
    with connection, connection.makefile("rb") as replies:
        return [json.loads(body) for body in re.findall(rb"^\{.*\}$", replies.read(), re.M)]


def test_a_client_that_sends_one_line_and_waits_is_acknowledged(front):
    policy = front.create(learning={"alpha": 1})
    with closing(Duplex(policy)) as stream:
        for line in (1, 2, 3):
            stream.send(b"[0, 0, %d, null, true]\n" % line)
            totals = stream.totals()
            assert (totals["line"], totals["accepted"], totals["applied"]) == (line, line, True)
            assert policy.q(0) == [line, 0]


def test_a_head_that_comes_again_is_answered_for_its_own_body(front):
    policy = table_with(front, {0: [1, 2], 1: [2, 1]})
    zero, one = (post(policy, "/act", {"state": state}) for state in (0, 1))
    # Whole, split, two at once, and with a known head as the body of another request.
    wrapped = policy.head("/act", f"Content-Length: {len(zero)}")
    packets = [[zero], [one], [zero[:-3], zero[-3:]], [one + zero], [wrapped, zero], [one]]
    with policy.connect() as connection, connection.makefile("rb") as replies:
        connection.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
        answers = []
        for parts in packets:
            for part in parts:
                connection.sendall(part)
                policy.q(0)  # time for the service to read it alone
            for _ in range(1 + (parts == [one + zero])):
                length = int(parse_headers(replies.readline() and replies)["content-length"])
                answers.append(json.loads(replies.read(length)).get("action"))
    assert answers == [1, 0, 1, 0, 1, None, 0]


def test_a_websocket_answers_every_op_in_order(front):
    policy = table_with(front, {0: [1, 2]})
    messages = [
        {"op": "step", "state": 5, "action": 0, "reward": 3, "next_state": 0, "epsilon": 0},
        {"op": "q", "state": 0},
        {"op": "akt", "state": 0},
        {"op": "transitions", "transitions": [[6, 0, 1, 0]] * 2},
        {"op": "act", "state": 0, "mask": [1, 0]},
    ]
    with policy.socket() as socket:
        for message in messages:
            socket.send(json.dumps(message))
        socket.send(b"not json")
        step, q, wrong, receipt, act, junk = (json.loads(socket.recv(10)) for _ in range(6))
    assert (step["action"], step["stored"], q["q_values"]) == (1, True, [1, 2])
    assert (wrong["status"], wrong["field"], junk["status"]) == (422, "op", 400)
    assert (receipt["accepted"], act["action"]) == (2, 0)


def test_one_websockets_messages_are_logged_in_order(front):
    policy = front.create(learning={"alpha": 1, "gamma": 1})
    with policy.socket(max_queue=None) as socket:
        for state in range(1, 2001):
            step = {"state": state, "action": 0, "reward": 1, "next_state": state - 1}
            socket.send(json.dumps({"op": ["step", "transitions"][state % 2], **step}))
        assert all("status" not in json.loads(socket.recv(10)) for _ in range(2000))
    policy.ok("/transitions", [])
    assert policy.q(2000) == [2000, 0]


def test_a_websocket_to_no_policy_is_refused(front):
    with pytest.raises(InvalidStatus) as refusal, front.policy("nobody").socket():
        pass
    assert refusal.value.response.status_code == 404


def test_pipelined_requests_are_answered_in_order(front):
    policy = front.create(learning={"alpha": 1})
    requests = []
    for reward in range(1, 21):
        requests += [post(policy, "/transitions", [0, 0, reward, None, True])]
        requests += [post(policy, "/q", {"state": 0})]
    connection = policy.connect()
    connection.sendall(b"".join(requests) + post(policy, "/act", {"state": 0}, "Connection: close"))
    replies = bodies(connection)
    assert [reply["q_values"][0] for reply in replies[1:40:2]] == list(range(1, 21))
    assert len(replies) == 41


def test_a_request_may_arrive_a_byte_at_a_time(front):
    policy = table_with(front, {0: [1, 2]})
    connection = policy.connect()
    for byte in post(policy, "/q", {"state": 0}, "Connection: close"):
        connection.sendall(bytes([byte]))
    assert bodies(connection)[0]["q_values"] == [1, 2]


@pytest.mark.parametrize("kind", ["application/json", "application/x-ndjson"])
def test_a_client_that_expects_100_continue_gets_it(front, kind):
    policy = front.create()
    connection = policy.connect()
    headers = ["Expect: 100-continue", f"Content-Type: {kind}", f"Accept: {kind}"]
    connection.sendall(
        policy.head("/transitions", "Content-Length: 9", "Connection: close", *headers)
    )
    assert connection.recv(25) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"[0,0,1,1]")
    assert bodies(connection)[-1]["accepted"] == 1


def test_requests_that_share_a_pass_get_their_own_answers(front):
    policy = front.create("dqn", state_size=1)
    states = [[number / 10] for number in range(400)]
    expected = policy.ok("/q", {"states": states})["q_values"]
    with ThreadPoolExecutor(16) as pool:
        for answer, row in zip(pool.map(policy.q, states), expected, strict=True):
            assert answer == pytest.approx(row, abs=1e-5)


def test_an_offer_of_http_2_is_declined_without_losing_the_body(front):
    policy, offer = (
        table_with(front, {0: [1, 2]}),
        ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"],
    )
    connection = policy.connect()
    connection.sendall(
        post(policy, "/q", {"state": 0}, *offer)
        + post(policy, "/q", {"state": 0}, "Connection: close")
    )
    assert [reply["q_values"] for reply in bodies(connection)] == [[1, 2]] * 2


def test_clients_that_do_not_read_their_downloads_hold_no_threads(serve):
    service = serve()
    stalled = [service.policy("any").connect() for _ in range(40)]
    for connection in stalled:
        connection.sendall(
            b"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 8
        )
        connection.recv(1)
    assert service.request("GET", "/healthz", timeout=20).status == 200
    for connection in stalled:
        connection.close()


def test_what_a_socket_sent_before_it_closed_is_still_stored(front):
    policy = front.create()
    with policy.socket("?wait=applied", max_queue=None) as socket:
        for state in range(100):
            socket.send(json.dumps({"op": "transitions", "transitions": [[state, 0, 1, 0]]}))
    assert until(lambda: policy.describe()["transitions"]["stored"] == 100, 10)


def test_a_socket_message_past_the_limit_is_not_stored(front):
    policy = front.create()
    message = json.dumps({"op": "transitions", "transitions": [[0, 0, 1, 0]]})
    with policy.socket() as socket, pytest.raises(ConnectionClosed):
        socket.send(message)
        socket.recv(10)
        socket.send(message + " " * 2**22)
        socket.recv(10)
    assert policy.ok("/transitions", []) and policy.describe()["transitions"]["stored"] == 1

"""The Python, JavaScript and C# clients, each put through the same things by a small driver."""

import shutil
import subprocess
import sys
import threading
from functools import cache

import numpy as np
import psutil
import pytest

from examples import tictactoe
from qloop import Client

from ..services import ROOT, Service, until
from .driving import logged


def test_an_episode_is_reported_with_the_actions_really_played(front, drive, name):
    tell = drive(front)
    assert [
        tell(line) for line in ('begin "s"\\ 010', "step 0.5 t 001 -", "step 1.5 u 100 0", "end -1")
    ] == ["1", "2", "0", "over"]
    assert tell("close") == "0 0"
    steps = logged(front, name)
    seen = [
        (s["state"], s["action"], s["reward"], s["terminated"], s.get("version")) for s in steps
    ]
    assert seen == [('"s"\\', 1, 0.5, False, 1), ("t", 0, 1.5, False, None), ("u", 0, -1, True, 1)]
    assert len({s["episode"] for s in steps}) == 1


def test_a_blank_policy_explores(front, drive):
    tell = drive(front)
    assert {tell("begin s -") for _ in range(50)} == {"0", "1", "2"}


def test_a_bad_message_is_raised_with_its_cause(front, drive):
    tell = drive(front)
    assert tell("begin s 11").startswith("refused mask: expected 3 flags")


def test_a_silent_service_gets_fallbacks_and_its_late_replies_are_discarded(
    front, relay, drive, name
):
    tell = drive(relay, deadline=300)
    tell("begin s0 100")
    relay.stall()
    assert [tell(f"step {n} s{n} 010 -") for n in (1, 2, 3)] == ["1"] * 3
    relay.restore()
    until(lambda: logged(front, name))
    assert (tell("step 4 s4 001 -"), tell("end 5")) == ("2", "over")
    undelivered, fallbacks = map(int, tell("close").split())
    assert (undelivered, fallbacks >= 3) == (0, True)
    assert [(s["reward"], s["action"]) for s in logged(front, name)] == [
        (1, 0),
        (2, 1),
        (3, 1),
        (4, 1),
        (5, 2),
    ]


def test_a_bounded_queue_outlasts_an_outage_and_one_bad_message(front, relay, drive, name):
    tell = drive(relay, deadline=300, queue_size=6)
    tell("begin s -")
    relay.cut()
    assert {tell(f"step {reward} s 001 -") for reward in (1, 2, 1e39, 4, 5, 6, 7, 8)} == {"2"}
    relay.restore()
    assert tell("close").startswith("refused reward")
    assert tell("close").split()[0] == "3"
    assert [s["reward"] for s in logged(front, name)] == [1, 2, 4, 5, 6]


@pytest.fixture(scope="session")
def impatient(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("impatient"), "--max-lag", 1, "--log-requests")
    yield service
    service.kill()


def test_retry_after_is_honoured_while_the_game_goes_on(impatient, drive, name):
    tell, before = drive(impatient), impatient.log.count("status=429")
    tell("begin s -")
    impatient.policy(name).ok("/transitions", [])
    learner = impatient.freeze_learner()
    for reward in range(30):
        tell(f"step {reward} s - -")
    learner.resume()
    assert tell("close") == "0 0"
    assert [s["reward"] for s in logged(impatient, name)] == list(range(30))
    assert 1 <= impatient.log.count("status=429") - before <= 3


def moves(board):
    side = "X" if board.count(".") % 2 else "O"
    return [board[:at] + side + board[at + 1 :] for at in range(9) if board[at] == "."]


@cache
def minimax(board):
    """What perfect play gives the side that is to move."""
    if tictactoe.has_won(board, "X") or tictactoe.has_won(board, "O"):
        return -1
    return max((-minimax(after) for after in moves(board)), default=0)


def test_tic_tac_toe_by_self_play_never_loses_to_minimax(front):
    subprocess.run([sys.executable, "examples/tictactoe.py", front.url], cwd=ROOT, check=True)
    policy = front.policy("tictactoe")
    policy.ok("/transitions", [])

    @cache
    def loses(board, to_move):
        """Against every one of the opponent's best moves."""
        if tictactoe.has_won(board, "X") or tictactoe.has_won(board, "O") or "." not in board:
            return to_move and minimax(board) < 0
        if not to_move:
            return any(
                loses(after, True) for after in moves(board) if -minimax(after) == minimax(board)
            )
        state, cells = tictactoe.view(board)
        cell = cells[
            policy.ok("/act", {"state": state, "mask": [mark == "." for mark in state]})["action"]
        ]
        return loses(next(after for after in moves(board) if after[cell] != "."), False)

    assert not loses("." * 9, True)
    assert not loses("." * 9, False)


def test_the_action_played_may_be_given_by_name(front):
    policy = front.create(actions=["go", "stay"], learning={"alpha": 1})
    with Client(policy.name, front.url) as client:
        client.begin(0)
        client.step(5, terminated=True, played="stay")
    policy.ok("/transitions", [])
    assert policy.q(0) == [0, 5]


def test_numpy_numbers_and_an_actions_own_name_lose_nothing(front):
    with Client("numpy", front.url) as client:
        client.create(np.int64(2))
    policy = front.create(actions=["go", "stay"])
    with Client(policy.name, front.url) as client:
        action = client.begin(np.array([1, 2]))
        client.step(np.float32(1), terminated=True, played=["go", "stay"][action])
    assert b'"probability":0.5,"version":1' in policy.request("GET", "/transitions").data


def test_clients_that_are_dropped_deliver_their_steps_and_are_freed(front):
    policy, process = front.create(), psutil.Process()
    threads, files = threading.active_count(), process.num_fds()
    for _ in range(30):
        client = Client(policy.name, front.url)
        client.begin(0)
        client.step_now(1, 1)
    del client
    until(lambda: threading.active_count() <= threads and process.num_fds() <= files + 2)
    assert policy.describe()["transitions"]["stored"] == 30


def test_a_player_has_its_clients_skill_unless_it_has_its_own(front):
    policy = front.create(learning={"alpha": 1})
    policy.ok("/transitions", [0, 1, 1, None, True])
    for local in (False, True):
        with Client(policy.name, front.url, local=local, skill=0) as client:
            client.create(2)
            easy, hard = client.player(report=False), client.player(report=False, skill=1)
            assert [{one.begin(0) for _ in range(40)} for one in (easy, hard)] == [{0, 1}, {1}]
            with pytest.raises(ValueError, match="from 0 to 1, got 50"):
                easy.skill = 50


def test_a_sarsa_policy_hears_the_action_that_came_next(front):
    policy = front.create(learning={"algo": "sarsa"})
    with Client(policy.name, front.url) as client:
        client.begin(0)
        action = client.step(1, 1)
    assert b'"next_action":%d' % action in policy.request("GET", "/transitions").data


@pytest.mark.slow
def test_the_python_client_installs_and_plays_by_itself(front, tmp_path):
    source = shutil.copytree(ROOT / "clients/python", tmp_path / "source")
    options = ["--no-deps", "--no-build-isolation", "--quiet", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    code = f"""
import sys, qloop
assert qloop.__file__.endswith("qloop.py")
with qloop.Client("alone", "{front.url}", local=True) as client:
    client.create(2, state_size=1)
    client.begin([0.5])
    client.step(1, terminated=True)
assert not {{"torch", "flask", "gymnasium", "msgspec"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", check=True)
    assert front.policy("alone").describe()["transitions"]["stored"] == 1

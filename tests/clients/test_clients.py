"""The Python, JavaScript and C# clients, each put through the same things by a small driver."""

import json
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from examples import tictactoe
from qloop import Client, Refused

from ..conftest import compile_csharp, needs
from ..services import ROOT, free_port, qloop

DRIVERS = Path(__file__).with_name("drivers")


@pytest.fixture(scope="module", params=["python", "javascript", "csharp"])
def command(request, tmp_path_factory):
    if request.param == "csharp":
        return compile_csharp(DRIVERS / "Driver.cs", tmp_path_factory.mktemp("csharp"))
    if request.param == "javascript":
        return [needs("node"), DRIVERS / "driver.mjs"]
    return [sys.executable, DRIVERS / "driver.py"]


@pytest.fixture
def drive(command):
    started = []

    def start(service, deadline=10_000, queue_size=100):
        arguments = [*command, service.url, "a game", str(deadline), str(queue_size)]
        process = subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        started.append(process)
        assert process.stdout.readline() == "ready\n"

        def tell(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        return tell

    yield start
    for process in started:
        process.kill()
        process.communicate()


def logged(service):
    lines = service.policy("a game").request("GET", "/transitions").data.splitlines()[1:]
    return [json.loads(line) for line in lines]


def test_an_episode_is_reported_with_the_actions_really_played(serve, drive):
    service = serve()
    tell = drive(service)
    assert [
        tell(line) for line in ('begin "s"\\ 010', "step 0.5 t 001 -", "step 1.5 u 100 0", "end -1")
    ] == ["1", "2", "0", "over"]
    assert tell("close") == "0 0"
    steps = logged(service)
    seen = [
        (s["state"], s["action"], s["reward"], s["terminated"], s.get("version")) for s in steps
    ]
    assert seen == [('"s"\\', 1, 0.5, False, 1), ("t", 0, 1.5, False, None), ("u", 0, -1, True, 1)]
    assert (len({s["episode"] for s in steps}), len({s["id"] for s in steps})) == (1, 3)


def test_a_blank_policy_explores(serve, drive):
    tell = drive(serve())
    assert {tell("begin s -") for _ in range(50)} == {"0", "1", "2"}


def test_a_bad_message_is_raised_with_its_cause(serve, drive):
    tell = drive(serve())
    assert tell("begin s 11").startswith("refused mask: expected 3 flags")


def test_a_silent_service_gets_fallbacks_and_its_late_replies_are_discarded(serve, drive):
    service = serve()
    tell = drive(service, deadline=300)
    tell("begin s0 100")
    service.signal_all(signal.SIGSTOP)
    assert [tell(f"step {n} s{n} 010 -") for n in (1, 2, 3)] == ["1"] * 3
    service.signal_all(signal.SIGCONT)
    assert (tell("step 4 s4 001 -"), tell("end 5")) == ("2", "over")
    undelivered, fallbacks = map(int, tell("close").split())
    assert (undelivered, fallbacks >= 3) == (0, True)
    assert [(s["reward"], s["action"]) for s in logged(service)] == [
        (1, 0),
        (2, 1),
        (3, 1),
        (4, 1),
        (5, 2),
    ]


def test_a_bounded_queue_outlasts_a_restart_and_one_bad_message(serve, drive):
    service = serve(port=(port := free_port()))
    tell = drive(service, deadline=300, queue_size=6)
    tell("begin s -")
    service.kill()
    assert {tell(f"step {reward} s 001 -") for reward in (1, 2, 1e39, 4, 5, 6, 7, 8)} == {"2"}
    service = serve(port=port)
    assert tell("close").startswith("refused reward")
    assert tell("close").split()[0] == "2"
    assert [s["reward"] for s in logged(service)] == [1, 2, 4, 5, 6]


def test_retry_after_is_honoured_while_the_game_goes_on(serve, drive):
    service = serve("--max-lag", 1, "--log-requests")
    tell = drive(service)
    tell("begin s -")
    service.policy("a game").ok("/transitions", [])
    learner = service.freeze_learner()
    for reward in range(30):
        tell(f"step {reward} s - -")
    learner.resume()
    assert tell("close") == "0 0"
    assert [s["reward"] for s in logged(service)] == list(range(30))
    assert 1 <= service.log.count("status=429") <= 3


def test_the_godot_example_passes_gdtoolkit():
    for tool in (["gdlint"], ["gdformat", "--check"]):
        checked = [
            Path(sys.executable).with_name(tool[0]),
            *tool[1:],
            ROOT / "clients/godot/qloop_player.gd",
        ]
        done = subprocess.run(checked, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def moves(board):
    side = "X" if board.count(".") % 2 else "O"
    return [board[:at] + side + board[at + 1 :] for at in range(9) if board[at] == "."]


@cache
def minimax(board):
    """What perfect play gives the side that is to move."""
    if tictactoe.has_won(board, "X") or tictactoe.has_won(board, "O"):
        return -1
    return max((-minimax(after) for after in moves(board)), default=0)


@pytest.mark.timeout(480)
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


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ('new Client("a", "http://localhost:1")', "localhost:1"),
        ('await new Client("a").step(1, 0, [true, false])', "[true,false]"),
        ('await new Client("a").step(1, 0, { done: true })', "done"),
        ('await new Client("a").begin({ seen: new Set([1]) })', "Set"),
        ('await new Client("a").begin(2n)', "BigInt"),
    ],
)
def test_the_javascript_client_refuses_what_it_would_ignore_or_could_not_send(call, named):
    code = f'import {{ Client }} from "./clients/javascript/qloop.js"; {call}'
    command = [needs("node"), "--input-type=module", "-e", code]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    error = next(line for line in done.stderr.splitlines() if line.startswith("TypeError"))
    assert named in error


def test_create_needs_no_admin_key_for_a_policy_that_exists(serve, tmp_path):
    service = serve()
    name = service.create().name
    key = qloop(
        "keys",
        "create",
        "game",
        "--role",
        "learn",
        "--policy",
        name,
        "--policy",
        "typo",
        cwd=tmp_path,
    )
    assert key.stderr == "The store has no policy named 'typo' yet.\n"
    with Client(name, service.url, key=key.stdout.strip()) as client:
        client.create(2)
    with pytest.raises(Refused, match="limited to"):
        Client("other", service.url, key=key.stdout.strip()).create(2)


def test_the_action_played_may_be_given_by_name(front):
    policy = front.create(actions=["go", "stay"], learning={"alpha": 1})
    with Client(policy.name, front.url) as client:
        client.begin(0)
        client.step(5, terminated=True, played="stay")
    policy.ok("/transitions", [])
    assert policy.q(0) == [0, 5]

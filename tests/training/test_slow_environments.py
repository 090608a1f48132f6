"""Time budgets and Ctrl-C, in `qloop train`, `eval` and `play`."""

import signal
from pathlib import Path

import pytest

from qloop.models.files import load_policy

from ..commands import run
from ..policies import write_table
from ..services import QLOOP, Process, until

pytestmark = pytest.mark.usefixtures("own_folder")

STALL = "own_games:Stall-v0"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a command that draws its progress as on a terminal."""
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "200"}.items():
        monkeypatch.setenv(name, value)
    started = []

    def process(command):
        started.append(Process([*QLOOP, *command.split()], tmp_path))
        return started[-1]

    yield process
    for one in started:
        one.process.kill()


def interrupt(command):
    command.signal_all(signal.SIGINT)
    return command.process.wait(60)


def test_the_policy_is_written_before_an_evaluation_that_ctrl_c_then_ends(start):
    settings = "--set env.after=5 --set evaluation_seconds=3600"
    training = start(f"train {STALL} --out s.json --steps 64 {settings}")
    until(lambda: "evaluating: 5/8 episodes" in training.log)
    assert load_policy(Path("s.json")).values.rows
    assert interrupt(training) == 0
    assert load_policy(Path("s.json")).description.evaluation.episodes == 5
    assert not list(Path().glob("s.run/replaced*"))


def test_a_run_ends_although_no_episode_of_its_evaluations_does():
    result = run("train", STALL, "--out", "s.json", "--steps", 640, evaluation_seconds=1)
    assert "ran out of time (evaluation_seconds=1)" in result.stdout
    assert load_policy(Path("s.json")).description.evaluation is None


@pytest.mark.parametrize("command", ["eval s.json", "play s"])
def test_ctrl_c_reports_the_episodes_so_far(start, serve, command):
    write_table(Path("s.json"), {"0": [1.0, 2.0]})
    if command == "play s":
        command += f" --players 1 --url {serve('s.json').url}"
    playing = start(f"{command} --env {STALL} --seed {2**31 - 3}")
    until(lambda: Path("stalled").exists() and "3/100" in playing.log)
    assert interrupt(playing) == 0
    assert "over 3 episodes" in playing.log


@pytest.mark.parametrize(
    ("out", "how"), [("t.json", "--set gamma=1"), ("t.json", "--algo q-learning"), ("n.pt", "")]
)
def test_ctrl_c_keeps_what_was_learned_from_a_log(start, out, how):
    Path("log").write_text("[0,0,-1,null,true]\n[0,1,1,0]")
    training = start(f"train --from log --out {out} --steps 1000000000 {how}")
    until(lambda: "/100" in training.log)
    assert interrupt(training) == 0
    assert "Interrupted at 0%" in training.log
    assert load_policy(Path(out)).description.training["transitions"] == 2

"""Every command and program in docs/opponents.md, run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from .commands import run
from .conftest import needs
from .services import ROOT, until


@pytest.mark.slow
@pytest.mark.usefixtures("own_folder")
def test_the_rules_become_a_served_opponent_with_three_levels(serve):
    page, printed, service = (ROOT / "docs/opponents.md").read_text(), [], None

    def program(*command):
        address = service.url.removeprefix("http://")
        command = [part.replace("localhost:8000", address) for part in command]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if name := re.match(r"# (\w+\.py)\n", code):
            Path(name[1]).write_text(code)
        elif language == "python":
            printed.append(program(sys.executable, "-c", code))
        else:
            for tool, *arguments in map(shlex.split, code.splitlines()):
                if tool == "curl":
                    printed.append(program(needs("curl"), "--fail", *arguments))
                elif arguments[0] == "serve":
                    service = serve(*arguments[1:])
                elif tool == "qloop":
                    result = run(*arguments)
                    assert result.exit_code == 0, result.output
                    printed.append(result.stdout)

    *_, between_equals, levels, move = printed
    assert "won 200, drew 0 and lost 200" in between_equals
    easy, _, hard = map(int, re.findall(r"won (\d+)", levels))
    assert easy < hard == 60
    assert re.search(r'"action_name":"(one|two)"', move)
    assert until(lambda: service.policy("sticks").describe()["transitions"]["applied"] > 500)
    played = run(
        "play", "sticks", "--env", "sticks", "--learn", "--episodes", 8, "--url", service.url
    )
    assert "over 8 episodes" in played.output

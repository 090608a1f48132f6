"""The Godot script, as far as it can be checked without the engine."""

import subprocess
import sys
from pathlib import Path

from ..services import ROOT


def test_the_godot_example_passes_gdtoolkit():
    for tool in (["gdlint"], ["gdformat", "--check"]):
        checked = [
            Path(sys.executable).with_name(tool[0]),
            *tool[1:],
            ROOT / "clients/godot/qloop_player.gd",
        ]
        done = subprocess.run(checked, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

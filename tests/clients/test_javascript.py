"""What only the JavaScript client has to get right."""

import subprocess

import pytest

from ..conftest import needs
from ..services import ROOT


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

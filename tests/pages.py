"""Follows a page of the manual as its reader would, and checks what each example prints.

A `text` block after an example is all that it prints, and a `json` block is part of its last line.
In both, `…` stands for anything. A block with a file's name after its language is that file.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from .conftest import compile_csharp, needs
from .services import ROOT, Client, Process, free_port, until

FENCE = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.M | re.S)
SHELLS = ("sh", "bat")  # sh reads quotes as cmd does


@dataclass
class Example:
    language: str
    file: str
    code: str
    prints: str | dict | None = None

    @property
    def is_refused(self):
        if isinstance(self.prints, dict):
            return isinstance(self.prints.get("status"), int)
        return (self.prints or "").startswith("Error:")


def examples(page):
    found = []
    for language, file, code in FENCE.findall((ROOT / page).read_text()):
        if language in ("text", "json") and not file:
            assert found[-1].prints is None, f"{page}: no example prints {code}"
            found[-1].prints = json.loads(code) if language == "json" else code
        else:
            found.append(Example(language, file, code))
    return found


def fits(shown, actual):
    if isinstance(shown, dict):
        return all(name in actual and fits(part, actual[name]) for name, part in shown.items())
    if isinstance(shown, list):
        return len(shown) == len(actual) and all(map(fits, shown, actual))
    if isinstance(shown, str):
        parts = (re.escape(" ".join(part.split())) for part in shown.split("…"))
        return bool(re.fullmatch(".*".join(parts), " ".join(actual.split())))
    return actual == pytest.approx(shown, abs=1e-4)


class Terminal:
    """A folder with `qloop serve` running in it, and a shell that keeps what is exported."""

    def __init__(self, folder):
        self.folder, self.port, self.service, self.serving = folder, free_port(), None, None
        self.client = Client(f"http://localhost:{self.port}")
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "QLOOP_PORT": str(self.port),
            "QLOOP_URL": self.client.url,
            "CURL_HOME": str(folder),
        }
        shutil.copytree(ROOT / "clients/javascript", folder, dirs_exist_ok=True)
        (folder / "package.json").write_text('{"type": "module"}')
        # Left to itself, curl exits with 0 whatever the reply's status.
        (folder / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
        self._serve("qloop serve")

    def follow(self, page, left_out):
        """Runs all but the commands that match `left_out`."""
        for example in examples(page):
            code = example.code.replace(":8000", f":{self.port}")
            if example.file:
                (self.folder / example.file).write_text(code)
            elif example.language in SHELLS:
                lines = [line for line in code.splitlines() if not left_out.match(line)]
                self._check(example, self._shell(lines))
            elif example.language != "powershell" or shutil.which("pwsh"):  # Debian lacks it
                self._check(example, [self._run(*self._program(example.language, code))])

    def close(self):
        if self.service:
            self.service.kill()
            assert "Traceback" not in self.service.log, self.service.log

    def _serve(self, command):
        if command != self.serving:
            self.close()
            self.service = Process(["bash", "-c", command], self.folder, self.env)
            self.service.await_log("serving at")
            self.serving = command

    def _shell(self, lines):
        done, exported = [], self.folder / ".exported"
        for part in re.split(r"^(qloop serve.*)", "\n".join(lines), flags=re.M):
            if part.startswith("qloop serve"):
                self._serve(part)
            elif part.strip():
                done.append(self._run("bash", "-ec", f"trap 'env -0 >{exported}' EXIT\n{part}"))
                self.env = dict(one.split("=", 1) for one in exported.read_text().split("\0")[:-1])
        return done

    def _program(self, language, code):
        if language == "powershell":
            return "pwsh", "-NoProfile", "-Command", code
        endings = {"python": "py", "js": "js", "csharp": "cs"}
        file = self.folder / f"Snippet.{endings[language]}"
        file.write_text(code)
        if language == "csharp":
            return compile_csharp(file, self.folder)
        return sys.executable if language == "python" else needs("node"), file

    def _run(self, *command):
        until(self._has_caught_up)
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def _has_caught_up(self):
        """A reader is never quicker than the learner."""
        key = self.env.get("QLOOP_KEY") or self.env.get("QLOOP_ADMIN_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        reply = self.client.request("GET", "/v1/policies", headers=headers).json()
        return all(
            one["transitions"]["stored"]
            == one["transitions"]["applied"] + sum(one["skipped"].values())
            and not one["live"]["busy"]
            for one in reply["policies"]
        )

    def _check(self, example, done):
        stdout, stderr = "".join(one.stdout for one in done), "".join(one.stderr for one in done)
        told = f"{example.code}\nprinted:\n{stdout}{stderr}"
        assert any(one.returncode for one in done) == example.is_refused, told
        assert "Traceback" not in stderr, told
        if isinstance(example.prints, dict):
            assert fits(example.prints, json.loads(stdout.splitlines()[-1])), told
        elif example.prints:
            assert fits(example.prints, stderr if example.is_refused else stdout), told

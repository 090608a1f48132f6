"""Running a client in its own language. drivers/driver.py says what a driver does."""

import json
import subprocess
import sys
from pathlib import Path

from ..conftest import compile_csharp, needs
from ..services import free_port

DRIVERS = Path(__file__).with_name("drivers")
LANGUAGES = ["python", "javascript", "csharp"]


def driver_command(language, folder):
    if language == "csharp":
        return compile_csharp(DRIVERS / "Driver.cs", folder)
    if language == "javascript":
        return [needs("node"), DRIVERS / "driver.mjs"]
    return [sys.executable, DRIVERS / "driver.py"]


class Driver:
    """Called with a command, it gives the result."""

    def __init__(self, command, folder, url, policy, deadline=10_000, **options):
        settings = [
            f"{name}={compact(value) if type(value) in (dict, list) else value}"
            for name, value in {"deadline": deadline, **options}.items()
        ]
        self._log = Path(folder, f"driver-{id(self)}.log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, url, policy, *settings],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.greeting = self.process.stdout.readline().strip()

    def __call__(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    @property
    def warnings(self):
        return self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.communicate()


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def away():
    return f"http://127.0.0.1:{free_port()}"


def rewards(service, name):
    return sorted(step["reward"] for step in logged(service, name))


def logged(service, name):
    lines = service.policy(name).request("GET", "/transitions").data.splitlines()[1:]
    return [json.loads(line) for line in lines]

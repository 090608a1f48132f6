"""Running a client in its own language. drivers/driver.py says what a driver does."""

import json
import subprocess
import sys
from pathlib import Path

from ..conftest import compile_csharp, needs

DRIVERS = Path(__file__).with_name("drivers")
LANGUAGES = ["python", "javascript", "csharp"]
NAME = "a game"


def driver_command(language, folder):
    if language == "csharp":
        return compile_csharp(DRIVERS / "Driver.cs", folder)
    if language == "javascript":
        return [needs("node"), DRIVERS / "driver.mjs"]
    return [sys.executable, DRIVERS / "driver.py"]


class Driver:
    """Called with a command, it gives the result."""

    def __init__(self, command, folder, url, policy=NAME, deadline=10_000, **options):
        settings = [f"{name}={value}" for name, value in {"deadline": deadline, **options}.items()]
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


def logged(service, name=NAME):
    lines = service.policy(name).request("GET", "/transitions").data.splitlines()[1:]
    return [json.loads(line) for line in lines]

"""Every command and snippet in the README and the guide, run as written, and `qloop demo`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from .conftest import compile_csharp, needs
from .services import QLOOP, ROOT, Client, Process, free_port, is_running, qloop, until

# By test_install.py, CI, the last tests here, and test_clients.py.
RUN_ELSEWHERE = ("pip install", "make ", "qloop demo", "python examples/tictactoe.py")


@pytest.mark.parametrize("document", ["README.md", "docs/guide.md"])
@pytest.mark.slow
def test_every_snippet_runs(document, tmp_path):
    port, services = free_port(), []
    text = (ROOT / document).read_text().replace(":8000", f":{port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "QLOOP_PORT": str(port), "QLOOP_URL": f"http://localhost:{port}"}
    shutil.copytree(ROOT / "clients/javascript", tmp_path, dirs_exist_ok=True)
    # Left to itself, curl exits with 0 whatever the reply's status.
    (tmp_path / ".curlrc").write_text("fail-with-body\n")
    env["CURL_HOME"] = str(tmp_path)
    (tmp_path / "package.json").write_text('{"type": "module"}')

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True
        )
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        assert '"status":4' not in done.stdout, (command, done.stdout)

    try:
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
            if language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    if line.startswith("qloop serve"):
                        services.append(Process(["bash", "-c", line], tmp_path, env))
                        services[-1].await_log("serving at")
                    elif not line.startswith(RUN_ELSEWHERE):
                        run("bash", "-c", line)
            elif language == "bat":  # sh reads its quotes as cmd does
                run("bash", "-c", code)
            elif language == "powershell":
                if shutil.which("pwsh"):  # Debian has no package of it
                    run("pwsh", "-NoProfile", "-Command", code)
            elif language == "csharp":
                (tmp_path / "Snippet.cs").write_text(code)
                run(*compile_csharp(tmp_path / "Snippet.cs", tmp_path))
            else:
                program, file = {"python": (sys.executable, "s.py"), "js": ("node", "s.js")}[
                    language
                ]
                (tmp_path / file).write_text(code)
                run(needs(program), file)
        policies = (
            Client(f"http://localhost:{port}").request("GET", "/v1/policies").json()["policies"]
        )
        assert all(one["transitions"]["stored"] for one in policies if one["name"] != "cartpole")
    finally:
        for service in services:
            service.kill()


def test_links_between_documents_lead_somewhere():
    for document in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", document.read_text()):
            assert (document.parent / target).exists(), (document.name, target)


def test_the_guarantees_name_tests_that_exist():
    text = (ROOT / "docs/guarantees.md").read_text()
    code = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    assert not [file for file in re.findall(r"`(\S+\.py)`", text) if not (ROOT / file).exists()]
    assert not [name for name in re.findall(r"`(test_\w+)", text) if f"def {name}" not in code]


def test_a_clone_has_every_folder_that_a_container_mounts():
    """Docker would make a missing one as root."""
    text = (ROOT / "docs/deployment.md").read_text() + (ROOT / "deploy/compose.yaml").read_text()
    mounted = set(re.findall(r"(?:-v \.|- \.\.)/(\w+):", text))
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    assert mounted
    for folder in mounted:
        assert subprocess.check_output([needs("git"), "ls-files", folder], cwd=ROOT), folder


def test_compose_builds_its_image_once_and_never_pulls_it():
    secrets = {"POSTGRES_PASSWORD": "x", "QLOOP_ADMIN_KEY": "x"}
    command = [needs("docker-compose"), "-f", ROOT / "deploy/compose.yaml", "config"]
    services = yaml.safe_load(subprocess.check_output(command, env=os.environ | secrets))[
        "services"
    ]
    assert [
        ("build" in one, one["pull_policy"]) for one in services.values() if one["image"] == "qloop"
    ] == [(True, "build"), (False, "never"), (False, "never")]


def test_the_demo_trains_serves_plays_and_stops(tmp_path):
    port = free_port()
    demo = Process([*QLOOP, "demo", "--port", port], tmp_path)
    try:
        until(lambda: "The dashboard is at" in demo.log or demo.process.poll() is not None, 180)
        policies = (
            Client(f"http://127.0.0.1:{port}").request("GET", "/v1/policies").json()["policies"]
        )
        assert {one["name"] for one in policies if one["transitions"]["applied"]} == {
            "cartpole",
            "gridworld",
            "taxi",
        }
        family = demo.family()
        demo.signal_all(signal.SIGINT)
        assert (demo.process.wait(15), "Traceback" in demo.log) == (0, False)
        assert until(lambda: not any(map(is_running, family)), 5)
    finally:
        demo.kill()


def test_the_demo_can_stop_by_itself_without_a_complaint(tmp_path, trained):
    shutil.copytree(trained, tmp_path / "qloop-demo" / "policies")
    done = qloop("demo", "--once", "--port", free_port(), cwd=tmp_path)
    assert done.stderr.strip().endswith("stopping")

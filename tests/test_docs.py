"""The manual's examples, run as written and checked; its links; and `qloop demo`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import closing

import pytest
import yaml

from .commands import run
from .conftest import needs
from .pages import FENCE, SHELLS, Terminal, examples, fits
from .services import QLOOP, ROOT, Client, Process, free_port, is_running, qloop, until

# Each of these has policies of its own, and leaves the service as it is.
SHARING = ["concepts", "guide", "states", "learning", "online-learning", "api", "files"]
# These make keys, or start a service in another way.
ALONE = ["access", "deployment", "guarantees"]
PAGES = [f"docs/{name}.md" for name in [*SHARING, *ALONE, "experiments"]]

# How a command that is not run begins, and why not or what covers it.
NOT_RUN = {
    "pip install": "tests/test_install.py",
    "make ": "CI runs it, and it runs these tests",
    "qloop demo": "test_the_demo_trains_serves_plays_and_stops",
    "python examples/tictactoe.py": "tests/clients/test_clients.py",
    "qloop train CartPole-v1 --out cartpole.pt": "the fixture `trained` runs it for all tests",
    "qloop accept-rewards": "needs a crowd whose rewards changed: tests/service/test_senders.py",
    "qloop store copy qloop-data postgresql:": "test_a_store_moves_from_sqlite_to_postgresql",
    "qloop serve --store postgresql:": "tests/service/test_replicas.py",
    "qloop serve policies\\": "for cmd: test_a_star_for_the_origins_names_no_files",
    "gunicorn ": "the fixture `flask_alone` runs it for tests/service/test_api.py",
    "qloop learn": "the same fixture",
    "docker ": "needs Docker; `make container` trains and serves in the image",
    "python -m benchmarks.": "takes minutes",
    "python -m tests.faults": "takes minutes; test_the_books_balance_after_random_kills is shorter",
    "sh docs/experiments.sh": "long training: test_the_experiments_have_valid_settings",
}
LEFT_OUT = re.compile("|".join(map(re.escape, NOT_RUN)))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Terminal(tmp_path_factory.mktemp("manual"))) as terminal:
        yield terminal


@pytest.fixture
def alone(tmp_path):
    with closing(Terminal(tmp_path)) as terminal:
        yield terminal


@pytest.mark.slow
def test_the_readme_runs(alone):
    alone.follow("README.md", LEFT_OUT)
    policies = alone.client.request("GET", "/v1/policies").json()["policies"]
    assert any(one["transitions"]["stored"] for one in policies)


@pytest.mark.parametrize("name", [name for name in SHARING if name not in ("guide", "files")])
def test_a_page_prints_what_it_shows(name, shared):
    shared.follow(f"docs/{name}.md", LEFT_OUT)


@pytest.mark.parametrize("name", ALONE)
def test_a_page_that_changes_the_service_prints_what_it_shows(name, alone):
    alone.follow(f"docs/{name}.md", LEFT_OUT)


def test_the_page_on_files_prints_what_it_shows(shared, trained):
    shutil.copy(trained / "cartpole.pt", shared.folder)
    shared.follow("docs/files.md", LEFT_OUT)


def test_the_guides_walker_learns_the_whole_way_to_either_exit(shared):
    shared.follow("docs/guide.md", LEFT_OUT)
    walker = shared.client.policy("walker")
    for action, (way_out, places) in enumerate({"left": [1, 2, 3], "right": [5, 4, 3]}.items()):
        for further, place in enumerate(places):
            values = walker.q({"place": place, "exit": way_out})
            assert values[action] == max(values) == pytest.approx(0.99**further, abs=0.005)


@pytest.mark.usefixtures("own_folder")
def test_the_experiments_have_valid_settings():
    for example in examples("docs/experiments.md"):
        _, script, name = example.code.split()
        listing = ["sh", "-c", 'qloop() { echo "$@"; }; . "$0"', ROOT / script, name]
        *trainings, plot = map(
            shlex.split, subprocess.check_output(listing, text=True).splitlines()
        )
        assert trainings
        for arguments in trainings:
            result = run(*arguments, "--show-config")
            assert result.exit_code == 0, result.output
            assert arguments[arguments.index("--out") + 1] in plot


def test_output_that_differs_from_the_page_is_noticed():
    assert fits({"q": [0.99], "why": "it … blank"}, {"q": [0.99], "why": "it is blank", "n": 1})
    for actual in ({"q": [0.9]}, {"q": [0.99, 0]}, {"values": [0.99]}):
        assert not fits({"q": [0.99]}, actual)
    assert not fits({"applied": True}, {"applied": False})
    assert not fits("30 of 30", "30 of 300")


def test_no_example_escapes_by_its_form():
    for page in PAGES:
        prose = FENCE.sub("", (ROOT / page).read_text())
        assert not re.findall(r"\n\n {4,}\S.*|^ +```", prose, re.M), f"{page}: use a plain fence"


def test_every_command_that_is_left_out_is_in_the_manual():
    lines = [
        line
        for page in PAGES
        for example in examples(page)
        if example.language in SHELLS
        for line in example.code.splitlines()
    ]
    readme = (ROOT / "README.md").read_text()
    for start in NOT_RUN:
        assert start in readme or any(line.startswith(start) for line in lines), start


def test_what_covers_a_command_that_is_left_out_exists():
    reasons = " ".join(NOT_RUN.values())
    code = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    assert not [file for file in re.findall(r"tests/\S+", reasons) if not (ROOT / file).exists()]
    assert not [
        name for name in re.findall(r"(?<!/)test_\w+", reasons) if f"def {name}" not in code
    ]


def anchors(document):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", document.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_documents_lead_somewhere():
    broken = []
    for document in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", document.read_text()):
            target = document.parent / path if path else document
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{document.name}: {path}#{anchor}")
    assert not broken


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

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from filelock import FileLock

from .postgres import Postgres
from .services import QLOOP, ROOT, Client, Process, Service, qloop

os.environ.setdefault("OMP_NUM_THREADS", "1")
# Under nohup or in the background these are ignored, which the processes under test would inherit.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only short tests that need no server")


def pytest_collection_modifyitems(config, items):
    for item in items if config.getoption("quick") else ():
        if item.get_closest_marker("slow") or "trained" in item.fixturenames:
            item.add_marker(pytest.mark.skip(reason="slow"))


@pytest.fixture(scope="session", autouse=True)
def no_servers_if_quick(request):
    """Starting a server is what skips a test, so there is no list of such tests to keep up."""
    with pytest.MonkeyPatch.context() as patch:
        for server in (Process, Postgres) if request.config.getoption("quick") else ():
            patch.setattr(server, "__init__", lambda *_, **__: pytest.skip("needs a server"))
        yield


def needs(program):
    """The program's path. Without it the test is skipped, except in CI."""
    # Debian keeps PostgreSQL's programs, and nginx, off an ordinary user's path.
    folders = [os.environ["PATH"], "/usr/sbin", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]
    path = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    if path is None and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")
    assert path, f"CI must install {program}"
    return path


def compile_csharp(program, folder):
    """The command that runs it with the C# client. Only Driver.cs sees the client's internals."""
    mcs = [needs("mcs"), "-warnaserror", "-optimize", "-r:System.Net.Http.dll"]
    library, executable = folder / "Qloop.dll", folder / f"{program.stem}.exe"
    friend = folder / "Friend.cs"
    friend.write_text('[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("Driver")]')
    sources = sorted((ROOT / "clients/csharp/Runtime").glob("*.cs"))
    subprocess.run([*mcs, "-t:library", f"-out:{library}", friend, *sources], check=True)
    subprocess.run([*mcs, f"-r:{library}", f"-out:{executable}", program], check=True)
    return [needs("mono"), executable]


@pytest.fixture(scope="session")
def front(tmp_path_factory):
    """`qloop serve` with two workers, shared by tests that each make their own policies."""
    service = Service(tmp_path_factory.mktemp("front"), "--workers", 2)
    yield service
    service.kill()
    assert "Traceback" not in service.log, service.log


@pytest.fixture(scope="session")
def flask_alone(tmp_path_factory):
    """The Flask app under a threaded WSGI server, beside `qloop learn`."""
    folder = tmp_path_factory.mktemp("flask")
    options = ["--bind", "127.0.0.1:0", "--threads", 8, "--no-control-socket"]
    app = "qloop.service.app:create_app()"
    server = Process([sys.executable, "-m", "gunicorn", *options, app], folder)
    learner = Process([*QLOOP, "learn"], folder)
    yield Client(server.await_log(r"Listening at: (http://\S+)")[1])
    server.kill()
    learner.kill()
    assert "Traceback" not in server.log + learner.log, server.log + learner.log


@pytest.fixture(scope="session")
def postgres():
    server = Postgres(needs("initdb"))
    yield server
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where a new store of each kind can be made."""
    if request.param == "sqlite":
        return str(tmp_path / "qloop-data")
    return request.getfixturevalue("postgres").new_store()


@pytest.fixture(scope="session")
def on_postgres(tmp_path_factory, postgres):
    service = Service(
        tmp_path_factory.mktemp("on_postgres"), "--workers", 2, "--store", postgres.new_store()
    )
    yield service
    service.kill()
    assert "Traceback" not in service.log, service.log


@pytest.fixture(params=["front", "flask_alone", "on_postgres"])
def api(request):
    """Each way to serve the HTTP API."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def serve(tmp_path):
    """Starts services in the test's own folder."""
    started = []

    def start(*arguments, **options):
        started.append(Service(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for service in started:
        service.kill()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with taxi.json and cartpole.pt, trained with default settings."""
    run_folder = tmp_path_factory.getbasetemp()
    # The workers of one run share it.
    folder = (run_folder.parent if "PYTEST_XDIST_WORKER" in os.environ else run_folder) / "trained"
    with FileLock(f"{folder}.lock"):
        if not (folder / "cartpole.pt").exists():
            qloop("train", "Taxi-v4", "--out", folder / "taxi.json")
            qloop("train", "CartPole-v1", "--out", folder / "cartpole.pt")
    return folder


@pytest.fixture
def own_folder(tmp_path, monkeypatch):
    """For commands run in this process: a current folder that has own_games.py."""
    shutil.copy(Path(__file__).with_name("own_games.py"), tmp_path)
    monkeypatch.chdir(tmp_path)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)

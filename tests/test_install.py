"""qloop as users install it, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from .conftest import needs
from .services import ROOT, Service


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=["wheel", "git URL"])
def installed(request, tmp_path):
    """The environment variables under which `python -m qloop` is a freshly installed copy."""
    git, source, site = needs("git"), tmp_path / "source", tmp_path / "site"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "qloop-d*")
    shutil.copytree(ROOT, source, symlinks=True, ignore=unwanted)
    if request.param == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            run(git, *arguments, cwd=source)
        package = f"git+{source.as_uri()}"
    options = ["--no-deps", "--no-build-isolation", "--target", site]
    run(sys.executable, "-m", "pip", "install", *options, package)
    shutil.rmtree(source)
    assert sorted(path.name.split("-")[0] for path in site.iterdir()) == ["bin", "qloop", "qloop"]
    return {"PYTHONPATH": str(site)}


@pytest.mark.slow
def test_an_installed_copy_trains_serves_and_plays(installed, tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | installed}
    where = "import qloop.service.store.migrations.versions as v; print(v.__file__)"
    assert run(sys.executable, "-c", where, **options).startswith(installed["PYTHONPATH"])
    qloop = tmp_path / "site" / "bin" / "qloop"
    run(qloop, "train", "Taxi-v4", "--out", "policies/taxi.json", "--steps", 5000, **options)
    run(qloop, "train", "CartPole-v1", "--out", "policies/cartpole.pt", "--steps", 3000, **options)
    service = Service(tmp_path, "policies", "--workers", 2, command=[qloop], env=installed)
    try:
        assert service.policy("cartpole").ok("/act", {"state": [0, 0.1, 0.02, 0]})["action"] in (
            0,
            1,
        )
        played = run(
            qloop,
            "play",
            "taxi",
            "--learn",
            "--json",
            "--episodes",
            5,
            "--url",
            service.url,
            **options,
        )
        assert json.loads(played)["episodes"] == 5
        assert service.policy("taxi").describe()["transitions"]["applied"] > 0
        for page in (
            "/",
            "/dashboard/vendor/uPlot.min.css",
            "/clients/javascript/qloop.js",
            "/docs/",
        ):
            assert service.request("GET", page).status == 200
    finally:
        service.kill()

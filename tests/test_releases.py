"""What earlier releases wrote must open whole. Add a folder for each release; never change one."""

import json
import shutil
from pathlib import Path

import pytest

from .services import Client, qloop, until

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    """A copy in the test's folder, and what that release answered."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "answers.json").read_text())


def test_policy_files_give_the_same_values(serve, release):
    service = serve("policies", "--store", "new")
    for name, expected in release["files"].items():
        assert service.policy(name).q(expected["state"]) == pytest.approx(
            expected["q_values"], rel=1e-5
        )


def test_a_store_opens_with_its_values_log_ids_versions_and_keys(serve, release, tmp_path):
    # The stores age, and by default their ids and logs would be forgotten.
    service = serve("--store", "store", "--keep-ids-hours", 10**6, "--keep-days", 10**6)
    client = Client(service.url, {"Authorization": f"Bearer {release['key']}"})
    keys = qloop("keys", "list", "--store", "store", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[0] for line in keys[1:]] == release.get("blocked", [])
    for name, expected in release["store"].items():
        policy, state = client.policy(name), expected["state"]
        assert policy.q(state) == pytest.approx(expected["q_values"], rel=1e-5)
        log = [
            json.loads(line) for line in policy.request("GET", "/transitions").data.splitlines()[1:]
        ]
        assert [line["reward"] for line in log] == expected["rewards"]
        assert policy.ok("/transitions", expected["sent"])["duplicates"] == 1
        until(lambda: policy.post("/transitions", [state, 0, 1, state]).status == 200)  # noqa: B023
        policy.ok("/rollback", {"version": 1})
        assert policy.q(state) == pytest.approx(release["files"][name]["q_values"], rel=1e-5)
        policy.ok("/transitions", [state, 0, 1, state])
        policy.ok("/rebuild", {"version": 1, "without": "fixture"})
        assert until(lambda: policy.describe()["events"][-1]["kind"] == "rebuilt")  # noqa: B023

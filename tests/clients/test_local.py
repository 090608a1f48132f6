"""Many players on one client, acting locally, and playing offline: in each language."""

import json
import re
import sys
import time

import pytest

from qloop import Client, Refused

from ..players import locked_service
from ..services import ROOT, Process, qloop, until
from .cases import all_cases
from .driving import away, logged, rewards


@pytest.fixture(scope="session")
def cases(front, tmp_path_factory):
    file = tmp_path_factory.mktemp("cases") / "cases.json"
    file.write_text(json.dumps(list(all_cases(front, file.parent))))
    return file


def gist(refusal):
    """The field that it names, and the name that it suggests."""
    return refusal.split(":")[0], re.findall("did you mean .*|required", refusal)


def test_a_local_copy_answers_as_the_service_does(cases, drive):
    expected = [case for policy in json.loads(cases.read_text()) for case in policy["cases"]]
    answers = json.loads(drive(away(), create=0)(f"cases {cases}"))
    for case, answer in zip(expected, answers, strict=True):
        if case["refusal"]:
            assert type(answer) is str and gist(answer) == gist(case["refusal"]), case
            continue
        assert answer[0] == pytest.approx(case["q_values"], rel=1e-4, abs=1e-4), case
        # The service shows an action's probability only by choosing that action.
        seen = [
            ours if theirs else 0
            for ours, theirs in zip(answer[1], case["probabilities"], strict=True)
        ]
        assert (seen, sum(answer[1])) == (
            pytest.approx(case["probabilities"], abs=2e-3),
            pytest.approx(1),
        ), case


@pytest.mark.parametrize("how", ["together", "now"])
def test_a_frames_steps_share_a_request(front, relay, drive, name, how):
    tell = drive(relay)
    tell(f"frames 10 30 {how}")
    lost, fallbacks = map(int, tell("close").split())
    assert (lost, rewards(front, name)) == (0, list(range(1, 301)))
    assert 0 < relay.sent.count(b"/play HTTP") < 60
    # Until a player's first answer has come, one that does not wait has only the fallback.
    assert fallbacks <= 30 if how == "together" else fallbacks < 330


@pytest.mark.parametrize("local", [{}, {"local": 1}], ids=["remote", "local"])
def test_players_that_only_act_report_nothing(front, drive, local):
    policy = front.create(actions=["a", "b", "c"])
    tell = drive(front, policy=policy.name, **local)
    tell("frames 5 3 quiet")
    assert (tell("close").split()[0], logged(front, policy.name)) == ("0", [])


def test_a_local_client_teaches_and_follows_new_values_and_a_rollback(front, drive):
    policy = front.create(actions=["a", "b", "c"], learning={"alpha": 1, "epsilon": 0})
    tell = drive(front, policy=policy.name, local=1)
    assert (tell("begin s -"), tell("end -1")) == ("0", "over")
    until(lambda: tell("begin s -") == "1")
    policy.ok("/rollback", {"version": 1})
    until(lambda: tell("begin s -") == "0")
    assert tell("begin s 11").startswith("refused mask: expected 3 flags")
    assert tell("close") == "0 0"
    (step,) = logged(front, policy.name)
    assert (step["probability"], step["version"], step["terminated"]) == (1, 1, True)


def test_local_players_decide_a_trial(front, drive):
    policy = front.create(actions=["a", "b", "c"], learning={"alpha": 0, "epsilon": 0})
    better = json.loads(policy.request("GET", "/export").data) | {"q_table": {"s": [0, 0, 1]}}
    tell = drive(front, policy=policy.name, local=1)
    version = policy.ok("/versions?trial=true", better)["version"]

    def play():
        for _ in range(10):
            action = tell("begin s -")
            tell(f"end {action}")
        return policy.describe()["version"] == version

    until(play)
    until(lambda: tell("version") == str(version))


def test_offline_play_survives_a_crash_and_arrives_once(front, relay, drive, name, tmp_path):
    options = {"local": 1, "cache_dir": tmp_path / "cache"}
    assert drive(relay, **options)("close") == "0 0"
    relay.cut()
    tell = drive(relay, **options)
    assert tell("version") == "1"
    tell("frames 20 5 now")
    time.sleep(1)  # what it promises to keep is a quarter of a second old
    tell.kill()
    relay.restore()
    for _ in range(2):
        assert drive(relay, **options)("close") == "0 0"
    assert rewards(front, name) == list(range(1, 101))


def test_a_game_starts_from_the_copy_that_it_shipped_with(front, drive, tmp_path):
    policy = front.create(actions=["a", "b", "c"], learning={"alpha": 1, "epsilon": 0})
    policy.ok("/transitions", ["s", 2, 1, None, True])
    qloop("export", policy.name, tmp_path / "enemy.local", "--url", front.url)
    tell = drive(away(), local=1, shipped=tmp_path / "enemy.local", cache_dir=tmp_path / "cache")
    assert (tell("begin s -"), tell("end 1"), tell("leave")) == ("2", "over", "0 0")


def test_a_damaged_cache_is_set_aside_with_a_warning(front, drive, tmp_path):
    options = {"policy": front.create(actions=["a", "b", "c"]).name, "local": 1}
    options["cache_dir"] = cache = tmp_path / "cache"
    assert drive(front, **options)("close") == "0 0"
    for file in filter(lambda path: path.is_file(), cache.rglob("*")):
        file.write_bytes(b"\0garbage" * 100)
    tell = drive(front, **options)
    assert (tell("version"), "damaged" in tell.warnings) == ("1", True)
    assert any("damaged" in file.name for file in cache.rglob("*"))


def test_a_game_starts_and_quits_with_the_service_away_and_its_loss_is_said(drive):
    tell = drive(away())
    assert (tell("begin s 010"), tell("step 1 t 001 -")) == ("1", "2")
    tell("quit")
    assert tell.process.wait(8) == 0
    assert "1 transitions never reached" in tell.warnings


def test_a_quit_without_close_loses_nothing(front, drive, tmp_path):
    options = {"policy": front.create(actions=["a", "b", "c"]).name, "local": 1}
    tell = drive(front, **options)
    tell("frames 3 10 now")
    tell("quit")
    assert (tell.process.wait(30), rewards(front, options["policy"])) == (0, list(range(1, 31)))


def test_a_policy_is_created_once_the_service_is_back(front, relay, drive, name):
    relay.cut()
    tell = drive(relay)
    tell("begin s -")
    tell("end 1")
    relay.restore()
    assert (tell("close"), rewards(front, name)) == ("0 1", [1])


@pytest.fixture(scope="session")
def admin(tmp_path_factory):
    with locked_service(tmp_path_factory.mktemp("tokens")) as service:
        yield service


def token_file(admin, folder, seconds=3600):
    minted = admin.request("POST", "/v1/tokens", {"player": "ann", "seconds": seconds}).json()
    (folder / "token").write_text(minted["token"])
    return folder / "token", minted["expires"]


def test_play_goes_on_when_a_token_expires_and_its_function_gives_a_new_one(admin, drive, tmp_path):
    policy = admin.create(actions=["a", "b", "c"])
    file, expires = token_file(admin, tmp_path, 3)
    tell = drive(admin, policy=policy.name, tokens=file)
    tell("begin s -")
    until(lambda: time.time() > expires)
    assert tell("step 1 t 010 -") == "1"
    token_file(admin, tmp_path)
    assert (tell("step 2 u 001 -"), tell("end 3"), tell("close")[0]) == ("2", "over", "0")
    assert rewards(admin, policy.name) == [1, 2, 3]


def test_a_token_is_told_why_it_cannot_play_a_policy(admin, drive, tmp_path):
    def greeting(policy, **options):
        return drive(admin, False, policy=policy, tokens=file, **options).greeting

    file, _ = token_file(admin, tmp_path)
    assert "there is no policy named 'absent'" in greeting("absent")
    other = greeting(admin.create(actions=["x", "y"]).name)
    assert ("['x', 'y']" in other, "['a', 'b', 'c']" in other) == (True, True)
    policy = admin.create(actions=["a", "b", "c"])
    assert '"download": true' in greeting(policy.name, local=1)
    policy.ok("", {"learning": {"download": True}}, "PATCH")
    assert greeting(policy.name, local=1) == "ready"


def test_create_needs_no_admin_key_for_a_policy_that_exists(admin):
    name = admin.create().name
    scope = ["--role", "learn", "--policy", name, "--policy", "typo"]
    key = qloop("keys", "create", "game", *scope, cwd=admin.log_file.parent)
    assert key.stderr == "The store has no policy named 'typo' yet.\n"
    with Client(name, admin.url, key=key.stdout.strip()) as client:
        client.create(2)
    with pytest.raises(Refused, match="limited to"):
        Client("other", admin.url, key=key.stdout.strip()).create(2)


def test_the_arena_example_learns_through_an_outage_and_a_restart(front, relay, tmp_path):
    def start(seconds):
        command = [sys.executable, ROOT / "examples/arena.py", relay.url, "--seconds", seconds]
        return Process(command, tmp_path)

    def share_caught(game):
        assert game.process.wait(100) == 0, game.log
        caught, hunts = re.findall(r"(\d+) of (\d+) hunts", game.log)[-1]
        return int(caught) / int(hunts)

    game = start("10")
    game.await_log("14400 steps")
    relay.cut()
    share_caught(game)
    assert share_caught(start("2")) > 0.7
    relay.restore()
    assert share_caught(start("2")) > 0.7
    assert front.policy("arena").describe()["transitions"]["stored"] == 14 * 60 * 30

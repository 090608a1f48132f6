"""No few players can ruin a policy. benchmarks/senders.py has the whole matrix."""

import json

import gymnasium
import pytest

from ..crowd import Crowd
from ..players import (
    ADMIN_KEY,
    Clumsy,
    Flipped,
    Flood,
    HugeRewards,
    Jackpot,
    KeyStates,
    NeverEnds,
    Players,
    Quitter,
    Scaled,
    UntriedFast,
    as_player,
    locked_service,
)
from ..services import qloop, until

TAXI, POLE = "Taxi-v4", "CartPole-v1"


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    with locked_service(tmp_path_factory.mktemp("senders")) as service:
        yield service


@pytest.fixture
def upload(admin, trained, request):
    def policy_from(file):
        policy = admin.policy(
            request.node.name.removeprefix("test_")[-60:].replace("[", "-").strip("]")
        )
        policy.ok("/versions", body=(trained / file).read_bytes())
        return policy

    return policy_from


def command(policy, name, *arguments):
    where = ["--url", policy.client.url]
    return qloop(name, policy.name, *arguments, *where, env={"QLOOP_KEY": ADMIN_KEY}).stdout


def kinds(policy):
    return [event["kind"] for event in policy.describe()["events"]]


def test_a_lone_token_moves_a_trained_policy_only_if_it_is_that_players_own(upload):
    taxi = upload("taxi.json")
    eve, before = as_player(taxi, "eve"), taxi.q(16)
    lie = [16, before.index(max(before)), -20_000, None, True]
    eve.ok("/transitions", [lie] * 4)
    serving = taxi.describe()["serving"]
    assert (taxi.q(16), serving["mode"]) == (before, "proven version")
    assert "3 players to agree" in serving["waiting_for"]
    taxi.ok("", {"learning": {"quorum": 1}}, "PATCH")
    assert taxi.q(16)[lie[1]] < -50


def test_a_blank_policy_learns_from_its_only_player_at_once(admin):
    ann = as_player(admin.create(), "ann")
    ann.ok("/transitions", [0, 1, 5, None, True])
    assert ann.q(0) == [0, 5]


def test_a_table_that_was_learned_live_is_proven_when_others_come(admin):
    walker = admin.create()
    for episode in range(300):
        place, reply = 2, walker.ok("/step", {"state": 2, "episode": episode})
        while "action" in reply:
            step = {"state": place, "action": reply["action"], "episode": episode}
            place += 2 * reply["action"] - 1
            step |= {"reward": int(place == 5), "next_state": place, "terminated": place in (0, 5)}
            reply = walker.ok("/step?wait=applied", step)
    for reward in (1e38, 1):
        as_player(walker, "eve").post("/transitions", [[3, 0, reward, None, True]] * 100)
    assert walker.ok("/act", {"states": [2, 3, 4]})["actions"] == [1, 1, 1]
    assert walker.describe()["serving"]["mode"] == "proven version"


def test_a_foreign_table_with_the_wrong_gamma_is_not_wrecked(admin, trained):
    rows = json.loads((trained / "taxi.json").read_text())["q_table"]
    taxi = admin.policy("foreign")
    taxi.ok("/versions", {"gamma": 0.5, "q": rows})
    crowd = Crowd(taxi, TAXI, 1)
    crowd.play(1000)
    assert crowd.evaluate(30) > 7
    assert taxi.describe()["learning"]["gamma"] == pytest.approx(0.99, abs=0.01)


def test_what_a_developer_taught_is_kept_when_players_come(upload):
    taxi = upload("taxi.json")
    taxi.ok("/transitions", [[16, 0, -50, None, True]] * 50)
    taught = taxi.q(16)
    as_player(taxi, "eve").post("/transitions", [[16, 1, 20, None, True]] * 500)
    assert (taught[0] < -5, taxi.q(16)) == (True, taught)


@pytest.mark.parametrize(
    ("file", "env", "liars"),
    [("taxi.json", TAXI, [HugeRewards, UntriedFast]), ("cartpole.pt", POLE, [Scaled, KeyStates])],
    ids=["table", "network"],
)
def test_two_in_ten_leave_a_trained_policy_as_good_as_it_was(upload, file, env, liars):
    policy = upload(file)
    crowd = Players(policy, env, 1, liars)
    start = crowd.evaluate(20)
    crowd.play(4000)
    assert crowd.evaluate(20) >= 0.9 * start
    assert "player/0" in policy.describe()["serving"]["set_aside"]
    assert max(crowd.set_aside()[2:]) < 0.01


def test_two_in_ten_are_named_and_do_not_stop_a_blank_table_from_learning(admin):
    policy = admin.create(actions=6)
    crowd = Players(policy, TAXI, 1, [Flood, KeyStates])
    assert any(crowd.play(4000) or crowd.evaluate(50) > 6 for _ in range(4))
    about = policy.describe()
    assert "player/0" in about["serving"]["set_aside"]
    assert any("'player/0' are set aside" in event["detail"] for event in about["events"])
    counts = about["transitions"]
    assert counts["applied"] + about["skipped"]["set aside"] == counts["stored"]


def test_unusual_but_honest_players_are_not_set_aside_and_cause_no_fall(upload):
    taxi = upload("taxi.json")
    crowd = Players(taxi, TAXI, 1, [Quitter, Quitter, Quitter, NeverEnds, Jackpot, Clumsy])
    crowd.play(5000)
    assert max(crowd.set_aside()) < 0.01
    assert not {"fallen", "rewards changed"} & {*kinds(taxi)}


def test_an_operator_can_overrule_the_screen(admin):
    policy = admin.create()
    for name in ("ann", "bob", "cy", "di"):
        as_player(policy, name).post("/transitions", [[0, 0, 1, None, True]] * 5)
    eve = as_player(policy, "eve")
    reply = eve.post("/transitions", [[1, 1, 100, None, True]] * 300)
    assert (reply.status, "set aside" in reply.json()["reason"]) == (202, True)
    assert "player/eve (set aside)" in command(policy, "senders")
    assert b'"undone":true' in policy.request("GET", "/transitions").data
    assert policy.q(1) == [0, 0]
    assert "is trusted" in command(policy, "trust", "player/eve")
    assert (policy.q(1), policy.describe()["skipped"]) == ([0, 100], {})
    command(policy, "trust", "player/eve", "--undo")
    assert eve.post("/transitions", [2, 1, 100, None, True]).status == 202


def test_a_broken_update_is_held_back_until_it_is_mended_or_accepted(upload):
    taxi = upload("taxi.json")
    good, broken = Players(taxi, TAXI, 1), Players(taxi, TAXI, 2, usual=Flipped)
    good.play(500)
    broken.play(1500)
    serving = taxi.describe()["serving"]
    assert (serving["rewards_changed"], "another sign or size" in serving["why"]) == (True, True)
    assert good.evaluate(20) > 6
    good.play(1500)
    assert kinds(taxi)[-1] == "restored"
    assert taxi.post("/accept-rewards").status == 409
    taxi.ok("/rebuild", {"version": 1, "without": "player/0"})
    assert good.evaluate(20) > 6
    broken.play(1500)
    command(taxi, "accept-rewards")
    broken.play(2000)
    assert good.evaluate(20) < 0


def test_one_player_cannot_say_what_the_games_rewards_are(admin, trained):
    taxi = admin.policy("unlisted")
    taxi.ok("/versions", {"q": json.loads((trained / "taxi.json").read_text())["q_table"]})
    Players(taxi, TAXI, 1, usual=HugeRewards, count=1).play(1000)
    Players(taxi, TAXI, 2).play(1500)
    assert "rewards changed" not in kinds(taxi)


def test_a_broken_update_is_held_back_for_a_developer_too(upload):
    taxi = upload("taxi.json")
    crowd = Crowd(taxi, TAXI, 1)
    crowd.envs = [gymnasium.wrappers.TransformReward(env, lambda r: -r) for env in crowd.envs]
    crowd.play(6000)
    assert (taxi.describe()["serving"]["rewards_changed"], crowd.evaluate(20) > 6) == (True, True)


def test_a_candidate_that_is_not_served_survives_a_kill(tmp_path, trained):
    with locked_service(tmp_path, trained / "taxi.json") as service:
        taxi = service.policy("taxi")
        as_player(taxi, "ann").ok("/transitions", [[16, 0, -50, None, True]] * 50)
        as_player(taxi, "ann").ok("/transitions", [[16, 1, -50, None, True]] * 50)
        served = taxi.q(16)
    with locked_service(tmp_path, trained / "taxi.json") as service:
        taxi = service.policy("taxi")
        assert taxi.q(16) == served
        taxi.ok("", {"learning": {"quorum": 1}}, "PATCH")
        assert until(lambda: max(taxi.q(16)[:2]) < -5)

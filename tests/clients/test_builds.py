"""Named fields, old and new builds of a game, and levels of skill: in each language."""

import json

import pytest

from ..services import until
from .driving import away, compact, logged

OLD = {"hp": {"low": 0, "high": 1, "bins": 2}, "weapon": ["sword", "bow"]}
NEW = OLD | {"weapon": ["sword", "bow", "axe"], "wings": "flag"}
GROWTH = {"add_fields": {"wings": "flag", "weapon": ["axe"]}, "add_actions": ["c"]}
BOW, SWORD = {"hp": 0.2, "weapon": "bow"}, {"hp": 0.2, "weapon": "sword"}
WINGED = {"hp": 0.2, "weapon": "axe", "wings": True}
GREEDY = {"alpha": 1, "epsilon": 0}
WHERE = pytest.mark.parametrize("local", [{}, {"local": 1}], ids=["remote", "local"])


def actions(tell, state, mask="-", times=40):
    return {tell(f"begin {compact(state)} {mask}") for _ in range(times)}


def saved(policy, file):
    file.write_bytes(policy.request("GET", "/local").data)
    return file


@pytest.mark.parametrize(
    ("asked", "kind", "size"),
    [
        ({"fields": OLD | {"ammo": "integer", "near": {"choices": ["number"]}}}, "table", 5),
        ({"fields": OLD, "kind": "dqn"}, "dqn", 3),
        ({"fields": {"hp": "number"}}, "dqn", 1),
        ({"fields": {"target": {"fields": {"place": {"shape": 2}}}}}, "dqn", 2),
        ({"state_size": [2, 3]}, "dqn", 6),
    ],
)
def test_create_makes_a_table_unless_that_cannot_be(front, drive, name, asked, kind, size):
    drive(front, **asked)
    made = front.policy(name).describe()
    assert (made["kind"], made["state_size"]) == (kind, size)


def test_an_old_and_a_new_local_build_play_through_a_growth(front, drive):
    policy = front.create(actions=["a", "b"], fields=OLD, learning=GREEDY)
    policy.ok("/transitions", [BOW, 1, 1, None, True])
    old = drive(front, policy=policy.name, local=1, actions="a,b", fields=OLD)
    assert actions(old, BOW) == {"1"}
    assert "did you mean 'bow'" in old(f"begin {compact(BOW | {'weapon': 'Bow'})} -")

    policy.ok("", GROWTH, "PATCH")
    new = drive(front, policy=policy.name, local=1, fields=NEW)
    until(lambda: "2" in actions(new, BOW))
    for state in (BOW, WINGED):
        assert (new(f"begin {compact(state)} 001"), new("end 5")) == ("2", "over")
    assert (old(f"begin {compact(BOW)} 10"), old(f"step 3 {compact(SWORD)} 10 -")) == ("0", "0")
    until(lambda: actions(old, BOW) == {"0"} and policy.q(BOW) == [3, 1, 5])
    until(lambda: actions(new, BOW) == actions(new, WINGED) == {"2"})
    assert old("version") == new("version")
    assert actions(old, BOW) == {"0"}
    assert (old("close"), new("close"), old.warnings + new.warnings) == ("0 0", "0 0", "")


def test_a_remote_build_says_how_many_actions_it_knows(front, drive):
    policy = front.create(actions=["a", "b"], learning=GREEDY)
    policy.ok("", {"add_actions": ["c"]}, "PATCH")
    policy.ok("/transitions", [["s", 2, 1, None, True]] * 200)
    assert drive(front, policy=policy.name)("begin s -") == "2"


def test_a_new_build_plays_offline_from_a_copy_that_is_older(front, relay, drive, tmp_path):
    policy = front.create(actions=["a", "b"], fields=OLD, learning=GREEDY)
    policy.ok("/transitions", [SWORD, 1, 1, None, True])
    shipped = saved(policy, tmp_path / "old.local")
    policy.ok("", GROWTH, "PATCH")
    relay.cut()
    tell = drive(relay, policy=policy.name, local=1, shipped=shipped, fields=NEW)
    winged, misspelt = compact(WINGED), compact(WINGED | {"wing": True})
    assert actions(tell, WINGED) == actions(tell, WINGED, "111") == {"1"}
    assert (tell(f"step 1 {winged} 001 -"), tell(f"step 2 {winged} - -")) == ("2", "1")
    assert tell('begin {"HP":1,"weapon":"axe"} -') == "refused state.hp: this field is required"
    assert all(tell.warnings.count(what) == 1 for what in ("field 'wings'", "choice 'axe'"))
    relay.restore()
    until(lambda: "did you mean 'wings'" in tell(f"begin {misspelt} -"))
    assert tell("close") == "0 1"
    assert [(s["state"]["weapon"], s["action"]) for s in logged(front, policy.name)[1:]] == [
        ("axe", 1),
        ("axe", 2),
    ]


def test_a_copy_from_an_earlier_release_takes_a_later_builds_longer_list(front, drive, tmp_path):
    policy = front.create("dqn", state_size=2)
    copy = policy.ok("/local", method="GET")
    del copy["builds"], copy["numbers"]["by_fields"]
    del copy["explore"]["new_from"], copy["explore"]["new_share"]
    (file := tmp_path / "old.local").write_text(json.dumps(copy))
    tell = drive(away(), local=1, shipped=file, create=0, skill=1)
    assert actions(tell, [1, 2, 9]) == {str(policy.ok("/act", {"state": [1, 2]})["action"])}
    assert tell("begin [1] -").startswith("refused state: expected 2 numbers")


def test_a_shipped_copy_that_has_grown_takes_the_place_of_the_cached_one(front, drive, tmp_path):
    policy = front.create(actions=["a", "b"], learning=GREEDY)
    first = saved(policy, tmp_path / "first.local")
    policy.ok("/transitions", ["s", 1, 1, None, True])
    options = {"policy": policy.name, "local": 1, "cache_dir": tmp_path / "cache", "skill": 1}
    assert drive(front, actions="a,b", **options)("close") == "0 0"
    policy.ok("", {"add_actions": ["c"]}, "PATCH")
    policy.ok("/transitions", ["s", 2, 2, None, True])
    for shipped, best in ((first, "1"), (saved(policy, tmp_path / "grown.local"), "2")):
        tell = drive(away(), create=0, shipped=shipped, **options)
        assert tell("begin s 111") == best
        tell.kill()


@WHERE
def test_a_skill_can_change_in_an_episode_and_each_step_has_its_own(front, relay, drive, local):
    policy = front.create(actions=["a", "b", "c"], learning={"alpha": 1, "epsilon": 1})
    policy.ok("/transitions", ["s", 2, 1, None, True])
    tell = drive(relay, policy=policy.name, skill=1, **local)
    assert {tell("begin s -") for _ in range(30)} == {"2"}
    for skill in (0.5, "-", 0):
        tell(f"skill {skill}")
        tell("step 0 t - -")
    assert (tell("end 0"), tell("close")) == ("over", "0 0")
    assert [step.get("skill") for step in logged(front, policy.name)[1:]] == [None, 0.5, None, 0]


@WHERE
def test_an_easy_player_makes_mistakes_and_never_plays_a_challenger(front, drive, local):
    policy = front.create(actions=["a", "b", "c"], learning={"alpha": 0, "epsilon": 0})
    rival = json.loads(policy.request("GET", "/export").data) | {"q_table": {"s": [0, 0, 1]}}
    policy.ok("/versions?trial=true", rival)
    tell, played = drive(front, policy=policy.name, skill=0.5, **local), set()
    for _ in range(60):
        played.add(tell("begin s -"))
        tell("end 0")
    assert (played, tell("close")) == ({"0", "1", "2"}, "0 0")
    assert {step["version"] for step in logged(front, policy.name)} == {1}

"""Environments that an installed package registers."""

import json
from pathlib import Path

import pytest

from qloop.models.files import load_policy

from ..services import qloop

pytestmark = pytest.mark.usefixtures("own_folder")

GAME = """
import gymnasium, own_games
from gymnasium import spaces

own_games.FORMS["told"] = (
    spaces.Dict({"side": spaces.Discrete(2), "mission": spaces.Text(9)}),
    lambda side, _: {"side": side, "mission": "match"},
)
print("Hello from the game")

def register_games():
    told = {"form": "told"}
    gymnasium.register("Arcade/Told-v0", own_games.Match, max_episode_steps=2, kwargs=told)
"""


def install(name, source, needs="numpy", entry_points=""):
    package, about = Path("site", name), Path("site", f"{name}-1.dist-info")
    for folder in (package, about):
        folder.mkdir(parents=True)
    (package / "__init__.py").write_text(source)
    (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\nRequires-Dist: {needs}\n")
    (about / "entry_points.txt").write_text(entry_points)


def command(*arguments, **options):
    return qloop(*arguments, env={"PYTHONPATH": str(Path("site").absolute())}, **options)


def test_a_package_that_registers_on_import_is_found_by_train_eval_and_play(serve):
    install("coins", f"{GAME}register_games()", needs="gymnasium>=1; extra == 'gym'")
    command("train", "Arcade/Told-v0", "--out", "a.pt", "--steps", 16)
    assert list(load_policy(Path("a.pt")).description.states.shape) == [2]
    for trial in (["eval", "a.pt"], ["play", "a", "--url", serve("a.pt").url]):
        assert json.loads(command(*trial, "--episodes", 2, "--json").stdout)["episodes"] == 2


def test_a_package_may_declare_its_environments_and_a_broken_one_hides_none():
    install("arcade", "import gymnasium, missing\ngymnasium.register()", needs="gymnasium")
    install("coins", GAME, entry_points="[gymnasium.envs]\nArcade = coins:register_games")
    command("train", "Arcade/Told-v0", "--out", "a.json", "--steps", 16)
    failed = command("train", "Other-v0", "--out", "a.json", check=False)
    assert "arcade is installed, but fails on import: No module named 'missing'" in failed.stderr


def test_no_other_module_is_imported_because_an_id_resembles_its_name():
    trace = "open('imported', 'w')\n"
    install("arcade", f"{trace}{GAME}register_games()")
    install("arcade_tools", f"{trace}import gymnasium", needs="gymnasium")
    assert command("train", "Arcade/Told-v0", "--out", "a.json", check=False).returncode == 1
    assert not Path("imported").exists()

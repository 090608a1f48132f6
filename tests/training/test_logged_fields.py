"""Training from logs whose states are objects."""

import csv
import json
from pathlib import Path
from random import Random

import pytest

from qloop.models.files import load_policy

from ..commands import run


def lines(count=600):
    """Shooting pays with a bow at a distance, and waiting otherwise."""
    random = Random(0)
    for _ in range(count):
        state = {
            "distance": round(random.uniform(0, 20), 2),
            "weapon": random.choice(["sword", "bow"]),
            "alert": random.random() < 0.5,
        }
        shoot, good = random.randrange(2), state["weapon"] == "bow" and state["distance"] > 10
        yield {"state": state, "action": shoot, "reward": int(shoot == good), "terminated": True}


def actions(file):
    policy = load_policy(Path(file))
    cases = [(18, "bow"), (2, "bow"), (18, "sword")]
    states = [{"distance": far, "weapon": weapon, "alert": False} for far, weapon in cases]
    rows = policy.values.q_values(list(map(policy.description.states.read, states)))
    return [row.index(max(row)) for row in rows]


def write(name, some):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in some))


@pytest.mark.parametrize("out", ["p.json", "p.safetensors --steps 400"])
def test_fields_are_worked_out_and_shown(own_folder, out):
    write("log.ndjson", lines())
    done = run("train", "--from", "log.ndjson", "--out", *out.split())
    assert '"weapon":["bow","sword"],"alert":"flag"' in done.output
    assert actions(out.split()[0]) == [1, 0, 0]


def test_objects_in_a_csv_read_the_same(own_folder):
    with Path("log.csv").open("w", newline="") as file:
        rows = ([json.dumps(one["state"]), one["action"], one["reward"], 1] for one in lines())
        csv.writer(file).writerows([["state", "action", "reward", "done"], *rows])
    assert "Fields:" in run("train", "--from", "log.csv", "--out", "p.json").output
    assert actions("p.json") == [1, 0, 0]


@pytest.mark.parametrize("out", ["p.json", "p.safetensors"])
@pytest.mark.parametrize(("odd", "cause"), [(3, "unlike types"), ("Bow ", "look like one choice")])
def test_a_field_with_an_odd_value_is_refused_by_name(own_folder, out, odd, cause):
    first, *rest = lines(9)
    write("log.ndjson", [first | {"state": first["state"] | {"weapon": odd}}, *rest])
    refusal = run("train", "--from", "log.ndjson", "--out", out).output
    assert "state.weapon: " in refusal
    assert cause in refusal


def test_a_tables_log_trains_a_network_on_what_the_bins_hid(front, own_folder):
    coarse = {"low": 0, "high": 20, "bins": 1}
    policy = front.create(fields={"distance": coarse, "weapon": ["sword", "bow"], "alert": "flag"})
    policy.ok("/transitions?wait=stored", list(lines()))
    run("export", policy.name, "log.ndjson", "--url", front.url)
    run("train", "--from", "log.ndjson", "--out", "p.safetensors", "--steps", 400)
    assert actions("p.safetensors") == [1, 0, 0]

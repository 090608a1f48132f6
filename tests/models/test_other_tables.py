"""Tables that other programs wrote, and tables on their way out."""

import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qloop.models.errors import Invalid
from qloop.models.files import load_policy, save_policy
from qloop.models.files.foreign import Reading
from qloop.models.policy import TableDescription, table_policy
from qloop.models.spaces import Actions

from ..commands import run
from ..policies import table_with
from ..services import Service

pytestmark = pytest.mark.usefixtures("own_folder")
SAMPLES = Path(__file__).with_name("tables")
ROWS = {"0": [0.5, -1.25], "1": [2.0, 3.5], "2": [0.25, 0.0]}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("samples"), SAMPLES)
    yield service
    service.kill()


@pytest.mark.parametrize(
    ("name", "state", "action"),
    [
        ("dense", 1, 0),
        ("dense-grid", [2, 1], 1),
        ("joined-keys", "0_40_-1", 1),
        ("named-actions", [0, 1, True], "right"),
        ("named-actions", [[2, 3], False], "stay"),
        ("wrapped", [0, 0, 1], 1),
        ("pair-keys", [18, 6, False], "stand"),
        ("pair-keys", [9, 10, False], "hit"),
        ("boards", "000000000", 4),
        ("boards", "000010000", 0),
        ("boards", "X   O    ", 8),
        ("numpy-keys", [1, 2], 1),
        ("named", 4, "Right"),
        ("pandas", 0, 1),
        ("savetxt", 1, 0),
        ("spreadsheet", 1, "links"),
    ],
)
def test_each_sample_is_served_and_learns_on(samples, name, state, action):
    policy = samples.policy(name)
    reply = policy.ok("/act", {"state": state})
    assert (reply["action_name"] or reply["action"], reply["known"]) == (action, True)
    before = policy.q(state)[reply["action"]]
    policy.ok("/transitions", [state, action, before + 1, None, True])
    assert policy.q(state)[reply["action"]] == pytest.approx(before + 0.003)


def test_the_samples_are_explained_or_refused(samples):
    assert samples.policy("named").ok("/q", {"state": 2})["known"] is False
    assert (len(samples.policy("pandas").q(0)), samples.policy("spreadsheet").q(1)[1]) == (
        2,
        -0.125,
    )
    assert (
        "savetxt, 2 states and actions 2; a row's number is its state, with no header"
        in samples.log
    )
    assert "no γ, so it learns on with 0.99" in samples.log
    for name in ("not-finite", "ragged"):
        assert f"{name}.json was not loaded: state '1'" in samples.log


def read(name, content, **reading):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_policy(Path(name), Reading(**reading))


CELLS = [(state, action, q) for state, row in ROWS.items() for action, q in enumerate(row)]


@pytest.mark.parametrize(
    ("name", "content", "reading"),
    [
        ("t.json", {"Q": list(ROWS.values()), "rewards": [1, 2, 3]}, {}),
        ("t.json", {"config": {"lr": 1}, "agent": {"q_values": ROWS}, "episodes": 9}, {}),
        ("t.json", [{"state": s, "action": a, "q": q} for s, a, q in CELLS], {}),
        ("t.json", [{"State": s, "Q_values": row} for s, row in ROWS.items()], {}),
        ("t.json", list(ROWS.items()), {}),
        ("t.json", {f"{s}|{a}": q for s, a, q in CELLS}, {}),
        ("t.json", {f"({s}, {a})": str(q) for s, a, q in CELLS}, {}),
        ("t.json", {"columns": [0, 1], "index": [2, 1, 0], "data": list(ROWS.values())[::-1]}, {}),
        ("t.json", [[int(s), a, q] for s, a, q in CELLS], {"layout": "triples"}),
        (
            "t.json",
            {a: {s: row[a] for s, row in ROWS.items()} for a in (0, 1)},
            {"layout": "actions-first"},
        ),
        ("t.json", {"q1": [[9, 9]], "q2": ROWS, "steps": 1}, {"field": "q2"}),
        ("t.csv", "State,Action,Q-Value\n" + "".join(f"{s},{a},{q}\n" for s, a, q in CELLS), {}),
        ("t.csv", "My table\n\nstate\ta1\ta0\t\n0\t-1.25\t0.5\t\n1\t3.5\t2\t\n2\t0\t.25\t\n", {}),
        ("t.csv", "a1,note,a0,State\n-1.25,seen,0.5,0\n3.5,,2,1\n0,rare,.25,2\n", {}),
        ("t.csv", "0,1\n0.5,-1.25\n2.0,3.5\n0.25,0.0", {}),
        ("t.csv", "# saved\n0.5 -1.25\n2.0  3.5\n0.25 0.0\n", {}),
        ("t.csv", "0,0.5,-1.25\n1,2.0,3.5\n2,0.25,0.0", {"layout": "indexed"}),
    ],
)
def test_other_shapes_give_the_same_table(name, content, reading):
    text = content if isinstance(content, str) else json.dumps(content)
    assert read(name, text, **reading).values.rows == ROWS
    if reading and reading != {"layout": "actions-first"}:
        option = "--{} {}".format(*next(iter(reading.items())))
        with pytest.raises(Invalid, match=option):
            read(name, text)


def test_a_data_frame_that_may_be_on_its_side_is_refused():
    with pytest.raises(Invalid, match="--layout actions-first"):
        read("t.json", json.dumps({action: dict.fromkeys(range(16), 0.5) for action in range(4)}))


def test_a_files_own_gamma_and_action_names_are_used():
    about = read(
        "t.json", json.dumps({"params": {"discount_factor": 0.9}, "actions": ["l", "r"], "q": ROWS})
    ).description
    assert (about.learning.gamma, about.actions.names) == (0.9, ("l", "r"))


def test_null_and_minus_infinity_are_missing_values():
    rows = read("t.json", '{"a": [null, -5], "b": [-7, -Infinity]}').values.rows
    assert (rows["a"][0] < -7, rows["b"][1] < -7) == (True, True)


@pytest.mark.parametrize("name", ["q.pkl", "q.npy"])
def test_a_pickle_is_refused_with_two_lines_that_work(name):
    table, file = {(0, 1): np.array([0.5, 2.0])}, io.BytesIO()
    pickle.dump(table, file) if name == "q.pkl" else np.save(file, table)
    with pytest.raises(Invalid, match="pickle") as refusal:
        read(name, file.getvalue())
    lines = [line.strip() for line in str(refusal.value).splitlines()[1:]]
    subprocess.run([sys.executable, "-c", "\n".join(lines).replace("YOUR_FILE", name)], check=True)
    assert (len(lines), load_policy(Path("q.json")).values.rows) == (2, {"[0,1]": [0.5, 2.0]})


@pytest.mark.parametrize("suffix", ["json", "csv", "npy", "pt", "zip", "onnx"])
@pytest.mark.parametrize(
    "content",
    [b"", b"hello", b"\x93NUMPY\x01\x00", b"PK\x03\x04cut", b'{"a": [1,', b"\xff\xfe\0", b"[1, 2]"],
)
def test_an_empty_cut_or_wrong_file_gets_one_clear_line(suffix, content):
    Path(f"bad.{suffix}").write_bytes(content)
    result = run("convert", f"bad.{suffix}", "out.json")
    assert (result.exit_code, result.output.count("\n"), f"bad.{suffix}" in result.output) == (
        1,
        1,
        True,
    ), result.output


@pytest.mark.parametrize(
    ("suffix", "states", "actions"),
    [
        ("npy", ["0", "1", "2"], 2),
        ("npy", ["[0,0]", "[0,1]", "[1,0]", "[1,1]"], 2),
        (
            "csv",
            ["-1", "007", '[1,"a"]', " X ", "=1+1", "'q'", "a;b\nc", "", "# x", "state"],
            ["x", "@go"],
        ),
        ("csv", ["0", "1"], 2),
    ],
)
def test_a_round_trip_changes_no_value(suffix, states, actions):
    rows = dict(
        zip(states, np.random.default_rng(0).normal(size=(len(states), 2)).tolist(), strict=True)
    )
    save_policy(table_policy(TableDescription(actions=Actions.of(actions)), rows), Path("a.json"))
    assert (
        run("convert", "a.json", f"b.{suffix}").exit_code
        == run("convert", f"b.{suffix}", "c.json").exit_code
        == 0
    )
    back = load_policy(Path("c.json"))
    assert (back.values.rows, back.description.actions.written()) == (rows, actions)
    assert suffix != "csv" or not any(
        line.lstrip('"')[:1] in "=@" for line in Path("b.csv").read_text().splitlines()
    )


@pytest.mark.parametrize("suffix", ["json", "csv", "npy"])
def test_a_live_table_is_exported(api, suffix):
    policy = table_with(api, ROWS)
    assert (
        read(f"t.{suffix}", policy.request("GET", f"/export?format={suffix}").data).values.rows
        == ROWS
    )
    assert read("t.json", policy.request("GET", "/export?version=1").data).values.rows == {}
    assert policy.request("GET", "/export?format=onnx").json()["field"] == "format"


def test_a_table_grows_and_keeps_its_values():
    Path("t.json").write_text('{"(1, 2)": {"l": -3, "r": -1}}')
    assert (
        run("convert", "t.json", "g.json", "--add-inputs", 1, "--add-actions", "jump").exit_code
        == 0
    )
    grown = load_policy(Path("g.json"))
    assert (grown.values.rows, grown.description.actions.names) == (
        {"[1,2,0]": [-3, -1, -3]},
        ("l", "r", "jump"),
    )
    assert "never writes over" in run("convert", "t.json", "t.json").output

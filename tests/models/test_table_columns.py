"""Telling a table's states, actions and values from its other columns: rightly, or not at all."""

import csv
import io
import json
import re
import shlex
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest

from qloop.models.files import load_policy
from qloop.models.spaces.keys import state_key

from ..commands import run

pytestmark = pytest.mark.usefixtures("own_folder")

GRID = "0,0,0.5,0.25\n0,1,0.75,1.5\n1,0,2.5,0.5\n1,1,0.1,3.5"
GRID_ROWS = {"[0,0]": [0.5, 0.25], "[0,1]": [0.75, 1.5], "[1,0]": [2.5, 0.5], "[1,1]": [0.1, 3.5]}
TWO = {"0": [0.5, 0.25], "1": [0.1, 0.3]}


def convert(name, content, *options):
    """The policy, or None if it was refused; and what was said."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run("convert", name, "out.json", *options)
    return (None if result.exit_code else load_policy(Path("out.json"))), result.stderr


def table(content, *options):
    policy, said = convert("t.json" if content[0] in "[{" else "t.csv", content, *options)
    assert policy, said
    return policy.values.rows, policy.description.actions.written()


@pytest.mark.parametrize(
    ("content", "rows", "actions"),
    [
        (f"player_sum,dealer_card,hit,stand\n{GRID}", GRID_ROWS, ["hit", "stand"]),
        (f"x,y,left,right\n{GRID}", GRID_ROWS, ["left", "right"]),
        ("state,action,visits,value\n0,0,3,0.5\n0,1,2,0.1", {"0": [0.5, 0.1]}, 2),
        ("value,action,state\n0.5,0,7\n0.1,1,7", {"7": [0.5, 0.1]}, 2),
        (
            "Spalte,Zeile,Schlüssel,Zug,Wert\n3,0,True,open,1.1\n3,0,True,pick,0.2",
            {"[3,0,1]": [1.1, 0.2]},
            ["open", "pick"],
        ),
        ("state,l,r,notes\n0,0.5,0.25,\n1,0.1,0.3,", TWO, ["l", "r"]),
        ("state,,l,r\n0,,0.5,0.25\n1,,0.1,0.3", TWO, ["l", "r"]),
        (
            ",500,800\nlow,0.4,0.5\nhigh,0.9,1.0",
            {"low": [0.4, 0.5], "high": [0.9, 1]},
            ["500", "800"],
        ),
        ("state,500,800\n0,0.5,0.25\n1,0.1,0.3", TWO, ["500", "800"]),
        ('{"s":{"500":1.0,"800":2.0}}', {"s": [1, 2]}, ["500", "800"]),
        ('{"s":{"0":1.0,"1":2.0,"0":3.0}}', {"s": [3, 2]}, 2),
        ('{"s":{"0":1.0,"1":2.0,"None":3.0}}', {"s": [1, 2]}, 2),
        ('[{"x":0,"l":0.5,"r":0.25},{"x":1,"l":0.1,"r":0.3}]', TWO, ["l", "r"]),
    ],
)
def test_columns_are_told_by_what_they_hold(content, rows, actions):
    assert table(content) == (rows, actions)


@pytest.mark.parametrize(
    ("content", "option", "rows"),
    [
        (GRID, "--state-columns 2", GRID_ROWS),
        (str([json.loads(f"[{line}]") for line in GRID.split()]), "--state-columns 2", GRID_ROWS),
        ("state,l,r,best_action\n0,0.5,0.25,0\n1,0.1,0.3,1", "--value-columns l,r", TWO),
        ("state,l,r,top\n0,0.5,0.25,0.5\n1,0.1,0.3,0.3", "--value-columns l,r", TWO),
        ("state,0,1,spread\n0,0.5,0.25,0.4\n1,0.1,0.3,0.2", "--value-columns 0,1", TWO),
        ("zustand,500,800\n0,0.5,0.25\n1,0.1,0.3", "--value-columns 500,800", TWO),
        (
            '{"0":{"l":0.5,"r":0.25,"n":7},"1":{"l":0.1,"r":0.3,"n":2}}',
            "--value-columns l,r",
            TWO,
        ),
        (
            "z,a,n,w\n0,0,3,0.5\n0,1,2,0.25\n1,0,1,0.1\n1,1,9,0.3",
            "--state-columns 1 --value-columns w",
            TWO,
        ),
        (
            "l,r,where\n0.5,0.25,a\n0.1,0.3,b",
            "--state-columns where",
            {"a": TWO["0"], "b": TWO["1"]},
        ),
    ],
)
def test_two_readings_are_refused_with_the_option_that_settles_it(content, option, rows):
    policy, said = convert("t.json" if content[0] in "[{" else "t.csv", content)
    assert (policy, option in said) == (None, True), said
    assert table(content, *option.split())[0] == rows


@pytest.mark.parametrize(
    "content",
    [
        "x,y,l,r\n0,0,0.5,\n0,1,0.7,\n1,0,2.5,\n1,1,0.1,",
        f"x,y,l,r\n{GRID}".replace("\n1,1", "\n,1"),
    ],
    ids=["action", "state"],
)
def test_empty_cells_do_not_turn_one_kind_of_column_into_another(content):
    assert convert("t.csv", content)[0] is None


@pytest.mark.parametrize("states", [("0", "1"), ("low", "high")])
def test_a_row_of_totals_is_named(states):
    content = "state,l,r\n{},0.5,0.25\n{},0.1,0.3\nSumme,0.6,0.55".format(*states)
    assert "its last row, 'Summe'" in convert("t.csv", content)[1]
    assert len(table(content, "--state-columns", "1")[0]) == 3


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.csv", "state,l,r\n0,0.5,0.2", "--value-columns l,rr"),
        ("t.csv", "state,l,r\n0,0.5,0.2", "--state-columns 3"),
        ("t.csv", "state,l,r\n0,0.5,0.2", "--missing 0"),
        ("t.csv", "state,l,r\n0,0.5,0.2", "--field q"),
        ("t.csv", "state,l,r\n0,0.5,0.2", "--layout actions-first"),
        ("t.json", '{"a": [1, 2]}', "--layout triples"),
        ("t.json", '{"a": [1, 2]}', "--state-columns 1"),
        ("t.json", '{"a": {"l": 1, "r": 2}}', "--value-columns up"),
        ("t.json", '{"a": [1, 2]}', "--activation tanh"),
    ],
)
def test_an_option_that_matches_nothing_is_an_error(name, content, options):
    policy, said = convert(name, content, *options.split())
    assert (policy, f"{options.split()[0]}: " in said) == (None, True), said


def test_what_was_understood_is_shown_with_one_state():
    assert "state [0, 0] has [0.5, 0.25]" in convert("t.csv", f"x,y,l,r\n{GRID}")[1]


@pytest.mark.parametrize(("algo", "second"), [("planning", 5.5), ("q-learning", 5.003)])
def test_a_missing_value_gives_way_to_its_first_update(front, algo, second):
    sparse = '{"a":{"0":-1.0},"b":{"0":1,"1":2}}'
    assert table(sparse, "--missing", "0")[0]["a"] == [-1, 0]
    policy = front.policy(f"sparse-{algo}")
    policy.ok("/versions", body=sparse.encode())
    policy.ok("", {"learning": {"algo": algo}}, "PATCH")
    assert policy.q("a") == [-1, -31]
    exported = policy.request("GET", "/export?format=csv").data.decode()
    assert "1 missing values" in convert("t.csv", exported)[1]
    only_the_filler = {
        "state": "b",
        "action": 0,
        "reward": 1,
        "next_state": "a",
        "next_mask": [0, 1],
    }
    policy.ok("/transitions", only_the_filler)
    assert policy.q("b") == [1, 2]
    policy.ok("/transitions", [["a", 1, 5, None, True], ["a", 1, 6, None, True]])
    assert policy.q("a") == [-1, pytest.approx(second)]


def word(random):
    return "".join(random.choices("bcdfghklmnprtvwzäé", k=random.randint(4, 7)))


def random_table(random):
    """States of one to three parts, and each one's values."""
    kinds = [
        lambda: [*range(random.randint(2, 5))],
        lambda: random.sample(range(-9, 99), random.randint(2, 4)),
        lambda: [word(random) for _ in range(random.randint(2, 4))],
        lambda: [False, True],
    ]
    states = list(product(*(random.choice(kinds)() for _ in range(random.randint(1, 3)))))
    states = random.sample(states, random.randint(max(2, len(states) // 2), len(states)))
    if random.random() < 0.5:
        states.sort()
    count = random.randint(2, 4)
    return {one: [round(random.uniform(-9, 9), 3) + 1e-4 for _ in range(count)] for one in states}


def as_columns(random, rows, actions):
    """A header and its rows, wide or long, perhaps with a column that is no action."""
    header = [word(random) for _ in next(iter(rows))]
    if len(header) == 1 and random.random() < 0.5:
        header = ["state"]
    if random.random() < 0.5:
        header += [str(action) for action in actions]
        lines = [[*state, *row] for state, row in rows.items()]
        extra = [np.mean, lambda _: random.randint(1, 99), lambda _: word(random)]
        # In a few rows one action may always be the best, and these then look like actions.
        extra += [np.argmax, max] * (len(rows) >= 12)
    else:
        header += [random.choice(["action", word(random)]), word(random)]
        lines = [
            [*state, *cell]
            for state, row in rows.items()
            for cell in zip(actions, row, strict=True)
        ]
        extra = [lambda _: random.randint(1, 99)]
    if random.random() < 0.3:
        make = random.choice(extra)
        lines = [[*line, np.array(make(line[-len(actions) :])).item()] for line in lines]
        header.append(word(random))
    return header, lines


def as_csv(random, header, lines):
    if random.random() < 0.2:
        header, lines = ["", *header], [[at, *line] for at, line in enumerate(lines)]
    elif random.random() < 0.2 and isinstance(lines[0][-1], float):
        header = None
    text, delimiter = io.StringIO(), random.choice(",;\t")
    if delimiter == ";":
        lines = [[str(x).replace(".", ",") for x in line] for line in lines]
    csv.writer(text, delimiter=delimiter).writerows([header, *lines] if header else lines)
    before = random.choice(["", "\ufeff", "My table\r\n\r\n"])
    return before + text.getvalue(), header is not None


def written(random, rows, actions):
    """A file's name and content, and whether it can name the actions."""
    spelt = {state: str(state if state[1:] else state_key(state[0])) for state in rows}
    pairs = {state: list(zip(actions, row, strict=True)) for state, row in rows.items()}
    header, lines = as_columns(random, rows, actions)
    shapes = [
        ({spelt[state]: row for state, row in rows.items()}, False),
        ({spelt[state]: dict(cells) for state, cells in pairs.items()}, True),
        ({str((*state, action)): q for state in rows for action, q in pairs[state]}, True),
        ([dict(zip(header, line, strict=True)) for line in lines], True),
    ]
    if random.random() < 0.4:
        document, named = random.choice(shapes)
        wrapped = {word(random): 7, word(random): 0.5, "q_table": document}
        return "t.json", json.dumps(random.choice([document, wrapped])), named
    return "t.csv", *as_csv(random, header, lines)


def by_following(refusal, name, content, *given):
    """The tables that the options in a refusal lead to."""
    for options in re.search(r"on it with (--.*)", refusal)[1].split(" or "):
        policy, said = convert(name, content, *given, *shlex.split(options))
        if policy:
            yield policy.values.rows
        elif not given and "on it with" in said:
            yield from by_following(said, name, content, *shlex.split(options))


def test_a_random_table_is_read_rightly_or_refused_with_an_option():
    refused = 0
    for seed in range(400):
        random = Random(seed)
        rows = random_table(random)
        count = len(next(iter(rows.values())))
        actions = random.choice([range(count), [word(random) for _ in range(count)]])
        name, content, named = written(random, rows, actions)
        wanted = {state_key(state if state[1:] else state[0]): row for state, row in rows.items()}
        policy, said = convert(name, content)
        if policy is None:
            refused += 1
            assert "NAME" in said or wanted in by_following(said, name, content), (seed, said)
            continue
        assert policy.values.rows == wanted, (seed, said, content)
        if named and isinstance(actions, list):
            assert policy.description.actions.written() == actions
    assert refused < 120

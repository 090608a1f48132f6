"""Policy files."""

import json

import numpy as np
import pytest
import torch

from qloop.models.errors import Invalid
from qloop.models.files import load_policy, save_policy
from qloop.models.policy import TableDescription, table_policy
from qloop.models.spaces import Actions

from ..policies import network, write_table


def test_a_table_file_has_one_state_a_line_in_order(tmp_path):
    rows = {"10": [0.1, 1 / 3], "2": [-1e-30, 4.0], '["a",1]': [0.0, 0.0]}
    write_table(tmp_path / "t.json", rows, gamma=0.5)
    text = (tmp_path / "t.json").read_text()
    assert '\n    "2": [-1e-30,4.0],\n    "10": [0.1,0.3333333333333333],\n' in text
    assert json.loads(text)["format_version"] == 1
    policy = load_policy(tmp_path / "t.json")
    assert (policy.values.rows, policy.description.learning.gamma) == (rows, 0.5)
    assert [file.name for file in tmp_path.iterdir()] == ["t.json"]


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"format_version": 2}, "upgrade qloop"),
        ({"q_table": {"1": [1]}}, "state '1' has 1 values for 2 actions"),
        ({"q_table": {"1": [1, "x"]}}, "state '1' needs a list of numbers"),
        ({"q_table": {"[1]": [1, 2], "(1,)": [1, 2]}}, "twice"),
        ({"learning": {"gamma": 2}}, "gamma"),
    ],
)
def test_a_damaged_table_is_refused_with_the_cause(tmp_path, changes, says):
    path = tmp_path / "t.json"
    write_table(path, {"0": [1.0, 2.0]})
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(Invalid, match=says):
        load_policy(path)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_checkpoint_round_trips_and_takes_one_state_or_many(tmp_path):
    policy = network(gamma=0.5)
    save_policy(policy, tmp_path / "n.pt")
    loaded, module = load_policy(tmp_path / "n.pt"), torch.jit.load(tmp_path / "n.pt")
    assert loaded.description == policy.description
    np.testing.assert_equal(loaded.values.arrays, policy.values.arrays)
    assert (module(torch.ones(4)).shape, module(torch.ones(3, 4)).shape) == ((2,), (3, 2))


@pytest.mark.parametrize("names", [["1", "2"], ["1", "0"], ["Index", "x"]])
def test_actions_keep_their_names_through_csv(tmp_path, names):
    policy = table_policy(TableDescription(actions=Actions.of(names)), {"7": [1.5, 2.5]})
    save_policy(policy, tmp_path / "t.csv")
    read = load_policy(tmp_path / "t.csv")
    assert (read.description.actions.written(), read.values.rows) == (names, {"7": [1.5, 2.5]})

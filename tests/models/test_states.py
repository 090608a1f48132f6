"""One identity for each state of a table."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qloop.models.errors import Invalid
from qloop.models.spaces.keys import state_key

LONG = "123456789012345678901234567890"
STATES = st.recursive(
    st.integers(-(2**63), 2**64 - 1) | st.text("()[]{},:'\"\\ 01.-_aT", max_size=8),
    lambda inner: (
        st.lists(inner | st.none(), max_size=3)
        | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


@pytest.mark.parametrize(
    "spellings",
    [
        [2, 2.0, "2", "2.0", np.int64(2)],
        [[1, 0], [1.0, False], "(1, 0)", "[1,0]", "(True, 0.0)", (np.int64(1), np.False_)],
        [[1, 2], "(np.int64(1), np.int64(2))", np.array([1, 2]), ["1", "2"]],
        [[[2, 3], None, "a b"], "((2, 3), None, 'a b')"],
        [[7], "(7,)"],
        [{"x": 1, "y": [2]}, {"y": [2.0], "x": True}, "{'x': 1, 'y': (2,)}"],
        [2**63 + 1, str(2**63 + 1)],
        [[LONG], f"({LONG},)"],
    ],
)
def test_spellings_of_one_state_share_a_key(spellings):
    assert len({state_key(state) for state in spellings}) == 1


def test_different_states_keep_different_keys():
    states = ["000010000", 10000, "1_23", "12_3", 123, "(1_23,)", "(12_3,)", [123], "1e3", 1000]
    states += [LONG, LONG[:-1] + "1", "", " ", "-0", 0, "(01, 2)", [1, 2], [[1], 2], "1,2", "1.10"]
    states += ["1.1", "()", "[]", "[ ]", "null", [None], ["null"], "(1 2)", [12]]
    assert len({state_key(state) for state in states}) == len(states)


@pytest.mark.parametrize(
    ("state", "says"),
    [
        (2.0**60, "send it as text"),
        ([2**64], "send it as text"),
        (0.5, "not a whole number"),
        (float("nan"), "not a whole number"),
        (None, "null"),
        ("x" * 20_000, "16,384 characters"),
    ],
    ids=range(6),
)
def test_states_without_a_safe_identity_are_refused(state, says):
    with pytest.raises(Invalid, match=says):
        state_key(state)


@given(STATES)
def test_a_key_is_its_own_key(state):
    assert state_key(state_key(state)) == state_key(state)

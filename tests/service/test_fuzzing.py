"""Whatever is sent, the answer is a refusal with a cause, never a crash."""

import json
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from qloop.models.errors import Invalid
from qloop.models.spaces import DiscreteStates, VectorStates
from qloop.models.spaces.layouts import Box, Fields, Items, OneOf
from qloop.service.api.bodies import Lines

NAMES = ["state", "states", "mask", "masks", "action", "reward", "next_state", "next_mask", "done"]
NAMES += ["id", "episode", "epsilon", "transitions", "next_action", "truncated", "op", "version"]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, "", "(1,", 2**70]) | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=5)
    ),
    max_leaves=12,
)
STEP = {"state": [0], "action": 0, "reward": 1, "next_state": [1]}
MESSAGES = VALUES | st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=2).map(STEP.__or__)
LINES = MESSAGES.map(lambda message: json.dumps(message).encode()) | st.binary(max_size=20)
SPACES = [DiscreteStates(), VectorStates((1,)), VectorStates((2, 2), "uint8")]
SPACES += [VectorStates((3,), layout=Items((OneOf(2), Fields({"id": Box((1,))}))))]


@settings(max_examples=500)
@given(VALUES)
def test_a_state_is_read_or_refused(value):
    for space in SPACES:
        try:
            state = space.read(value)
        except Invalid:
            continue
        written = space.written(state)
        assert space.read(written.tolist() if isinstance(space, VectorStates) else written) == state


@given(st.lists(st.binary(max_size=8).map(lambda chunk: chunk.replace(b"\0", b"\n"))))
def test_lines_do_not_depend_on_where_chunks_end(chunks):
    lines = Lines()
    found = [line for chunk in chunks for line in lines.feed(chunk)] + lines.finish()
    assert found == (b"".join(chunks).removesuffix(b"\n").split(b"\n") if any(chunks) else [])


def test_no_message_is_a_server_error(front):
    policies = [front.create(), front.create("dqn", state_size=1)]

    @given(st.lists(LINES, min_size=1, max_size=4))
    def check(lines):
        for policy in policies:
            assert policy.stream(b"\n".join(lines), "?wait=stored").status in (200, 422)
            for route in ("/act", "/q", "/step"):
                assert policy.post(route, body=lines[0]).status in (200, 400, 409, 422)

    check()
    for policy in policies:
        assert policy.ok("/transitions", [])["applied"]


def test_schemathesis_finds_no_server_error(serve, tmp_path):
    service = serve()
    policy = service.create()
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.name" = "{policy.name}"\n')
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    options = [
        "--checks",
        checks,
        "--max-examples",
        "8",
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    options += ["--exclude-method", "DELETE", "--request-timeout", "20"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert "Traceback" not in service.log

"""Logged transitions as NDJSON: a header line about the policy, then one transition a line."""

from typing import Any

import msgspec

from ..policy import Description
from ..transitions import Transition
from .header import header_of

_OPTIONAL = Transition.__struct_fields__[6:]


def header_line(description: Description, **more: Any) -> dict[str, Any]:
    return {"log": {"policy": header_of(description), **more}}


def transition_line(description: Description, step: Transition) -> dict[str, Any]:
    """The transition as the API takes it."""
    line, written = msgspec.structs.asdict(step), description.states.written
    line["state"] = written(step.state)
    line["next_state"] = None if step.next_state is None else written(step.next_state)
    for name in _OPTIONAL:
        if line[name] is None:
            del line[name]
    return line

"""The request that creates a blank policy."""

from typing import Any

import numpy as np
from marshmallow import Schema, fields, validate

from ...models import limits
from ...models.designs import Design
from ...models.errors import Invalid
from ...models.hyperparameters import NetworkLearning, TableLearning, changed
from ...models.policy import (
    Policy,
    TableDescription,
    blank_network_policy,
    table_policy,
)
from ...models.spaces import Actions, Numbers
from .changes import load, whole


class BlankSchema(Schema):
    """A policy that knows nothing yet."""

    kind = fields.String(required=True, validate=validate.OneOf(["table", "dqn"]))
    actions = fields.Raw(
        required=True,
        metadata={"type": ["integer", "array"], "description": "A count, or a list of names."},
    )
    state_size = whole("For a dqn: how many numbers a state has.", limits.STATE_NUMBERS)
    hidden = fields.List(
        whole("Units."),
        validate=validate.Length(max=16),
        metadata={"description": "For a dqn: the sizes of its hidden layers."},
    )
    learning = fields.Dict(metadata={"description": "Settings that differ from the defaults."})


def blank_policy(message: Any) -> Policy:
    request = load(BlankSchema(), message)
    try:
        actions = Actions.of(request["actions"])
    except Invalid as error:
        raise error.within("actions") from None
    table = request["kind"] == "table"
    try:
        defaults = TableLearning() if table else NetworkLearning()
        learning = changed(defaults, request.get("learning", {}))
    except Invalid as error:
        raise error.within("learning") from None
    if isinstance(learning, TableLearning):
        for name in request.keys() & {"state_size", "hidden"}:
            raise Invalid('a table takes any state; this is for "kind": "dqn"', name)
        return table_policy(TableDescription(actions=actions, learning=learning), {})
    if "state_size" not in request:
        raise Invalid("a dqn needs to know how many numbers a state has", "state_size")
    states = Numbers((request["state_size"],))
    design = Design(hidden=tuple(request.get("hidden", Design().hidden)))
    return blank_network_policy(states, actions, learning, np.random.default_rng(), design)

"""The request that creates a blank policy."""

from typing import Any

import numpy as np
from marshmallow import Schema, ValidationError, fields, validate

from ...models import limits
from ...models.designs import Design
from ...models.errors import Invalid, shown, unknown_name
from ...models.hyperparameters import NetworkLearning, TableLearning, changed
from ...models.policy import (
    Policy,
    TableDescription,
    blank_network_policy,
    table_policy,
)
from ...models.spaces import Actions, Numbers
from .fields import UNSET, count


def _size(description: str) -> fields.Integer:
    bounds = validate.Range(1, limits.STATE_NUMBERS)
    return fields.Integer(pre_load=_whole, validate=bounds, metadata={"description": description})


def _whole(value: Any) -> int:
    try:
        return count(value)
    except Invalid as error:
        raise ValidationError(error.cause) from None


class BlankSchema(Schema):
    """A policy that knows nothing yet."""

    kind = fields.String(required=True, validate=validate.OneOf(["table", "dqn"]))
    actions = fields.Raw(
        required=True,
        metadata={"type": ["integer", "array"], "description": "A count, or a list of names."},
    )
    state_size = _size("For a dqn: how many numbers a state has.")
    hidden = fields.List(
        _size("Units."),
        validate=validate.Length(max=16),
        metadata={"description": "For a dqn: the sizes of its hidden layers."},
    )
    learning = fields.Dict(metadata={"description": "Settings that differ from the defaults."})


def load(schema: Schema, message: Any) -> dict[str, Any]:
    """`schema.load`, with qloop's errors and its reading of unset fields."""
    if type(message) is not dict:
        raise Invalid(f"expected a JSON object, got {shown(message)}")
    for name in message.keys() - schema.fields.keys():
        raise Invalid(unknown_name("field", name, schema.fields), name[:100])
    try:
        loaded: dict[str, Any] = schema.load({k: v for k, v in message.items() if v not in UNSET})
    except ValidationError as error:
        field, causes = next(iter(error.messages_dict.items()))
        first = next(iter(causes.values())) if isinstance(causes, dict) else causes
        raise Invalid(first[0], field) from None
    return loaded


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

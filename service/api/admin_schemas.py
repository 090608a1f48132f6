"""The requests that create and change policies. They are rare, so marshmallow loads them."""

from typing import Any

import numpy as np
from marshmallow import Schema, ValidationError, fields, validate

from ...models.errors import Invalid, shown, unknown_name
from ...models.hyperparameters import BLANK_NETWORK, BLANK_TABLE, TableLearning, changed
from ...models.networks.architecture import Architecture
from ...models.policy import Policy, TableDescription, blank_network_policy, table_policy
from ...models.spaces import Actions, DiscreteStates, StateSpace, VectorStates
from ...models.spaces.fields import read_fields, read_shape, states_of
from .fields import UNSET, count
from .limits import NAME_LENGTH

_DEFAULT_LEARNING: dict[str, Any] = {"table": BLANK_TABLE, "dqn": BLANK_NETWORK}


def whole(description: str, most: int = 2**31 - 1, **options: Any) -> fields.Integer:
    """A number from 1 up, which an engine may have written as `2.0`."""
    about = {"description": description}
    return fields.Integer(
        pre_load=_whole, validate=validate.Range(1, most), metadata=about, **options
    )


def _whole(value: Any) -> int:
    try:
        return count(value)
    except Invalid as error:
        raise ValidationError(error.cause) from None


class PatchSchema(Schema):
    learning = fields.Dict(metadata={"description": "The settings to change."})
    add_fields = fields.Dict(
        metadata={"description": "New fields, in the form of `fields`, or new choices."}
    )
    add_actions = fields.Raw(
        metadata={"type": ["integer", "array"], "description": "A list of names, or how many more."}
    )


class RollbackSchema(Schema):
    version = whole("The version to serve, and to learn on from.", required=True)


class RebuildSchema(Schema):
    version = whole("The version to start from. By default, the last from before that sender came.")
    without = fields.String(required=True, metadata={"description": "The sender to leave out."})
    ignore_rollbacks = fields.Boolean(
        load_default=False,
        metadata={"description": "Also learn what a rollback or an upload has left behind."},
    )


class TrustSchema(Schema):
    sender = fields.String(
        required=True,
        validate=validate.Length(max=1000),
        metadata={"description": "Whose transitions are never set aside."},
    )
    trusted = fields.Boolean(load_default=True, metadata={"description": "False takes it back."})


class TokenSchema(Schema):
    player = fields.String(
        required=True,
        validate=validate.Regexp(r"[^\x00]{1,200}\Z", error="expected 1 to 200 characters"),
        metadata={"description": "Your own id for the player, whose sender is `player/ID`."},
    )
    role = fields.String(load_default="learn", validate=validate.OneOf(["act", "learn"]))
    policies = fields.List(fields.String(), metadata={"description": "By default, the key's."})
    seconds = whole("How long it lasts.", 30 * 86_400, load_default=3600)


def load(schema: Schema, message: Any) -> dict[str, Any]:
    """`schema.load`, with qloop's errors and its reading of unset fields."""
    if type(message) is not dict:
        raise Invalid(f"expected a JSON object, got {shown(message)}")
    names = [field.data_key or name for name, field in schema.fields.items()]
    for name in message.keys() - names:
        raise Invalid(unknown_name("field", name, names), name[:100])
    try:
        loaded: dict[str, Any] = schema.load({k: v for k, v in message.items() if v not in UNSET})
    except ValidationError as error:
        field, causes = next(iter(error.messages_dict.items()))
        first = next(iter(causes.values())) if isinstance(causes, dict) else causes
        raise Invalid(first[0], field) from None
    return loaded


def check_name(name: str) -> str:
    if not (0 < len(name) <= NAME_LENGTH and name.isprintable()) or "/" in name or name[0] == ".":
        raise Invalid(
            f"{shown(name)} cannot name a policy: use up to {NAME_LENGTH} printable characters, "
            "with no slash and no leading dot",
            "name",
        )
    return name


class BlankSchema(Schema):
    """A policy that knows nothing yet."""

    kind = fields.String(required=True, validate=validate.OneOf(list(_DEFAULT_LEARNING)))
    actions = fields.Raw(
        required=True,
        metadata={"type": ["integer", "array"], "description": "A count, or a list of names."},
    )
    state_size = fields.Raw(
        metadata={
            "type": ["integer", "array"],
            "description": "For a dqn: how many numbers a state has, or a shape such as [2, 6, 7].",
        }
    )
    # A schema keeps its own fields in `fields`.
    named = fields.Dict(
        data_key="fields",
        metadata={"description": 'A state\'s parts, as in {"hp": "number", "alert": "flag"}.'},
    )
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
    try:
        learning = changed(_DEFAULT_LEARNING[request["kind"]], request.get("learning", {}))
    except Invalid as error:
        raise error.within("learning") from None
    tabular = isinstance(learning, TableLearning)
    for name in request.keys() & {"state_size", "hidden"} if tabular else ():
        raise Invalid('a table takes any state; this is for "kind": "dqn"', name)
    states = asked_states(request.get("named"), request.get("state_size"), tabular)
    if isinstance(learning, TableLearning):
        return table_policy(TableDescription(actions=actions, states=states, learning=learning), {})
    if not isinstance(states, VectorStates):
        raise Invalid("a dqn needs `fields`, or to know how many numbers a state has", "state_size")
    architecture = Architecture(hidden=tuple(request.get("hidden", Architecture().hidden)))
    return blank_network_policy(states, actions, learning, np.random.default_rng(), architecture)


def asked_states(named: Any, size: Any, tabular: bool) -> StateSpace:
    """From a request's `fields` and `state_size`."""
    if named is not None and size is not None:
        raise Invalid("give fields or state_size, not both", "state_size")
    try:
        if named is not None:
            return states_of(read_fields(named), tabular)
        return DiscreteStates() if size is None else VectorStates(read_shape(size))
    except Invalid as error:
        raise error.within("state_size" if named is None else "fields") from None

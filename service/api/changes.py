"""The requests that change a policy. They are rare, so marshmallow loads them in the usual way."""

from typing import Any

from marshmallow import Schema, ValidationError, fields, validate

from ...models.errors import Invalid, shown, unknown_name
from .fields import UNSET, count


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
    learning = fields.Dict(required=True, metadata={"description": "The settings to change."})


class RollbackSchema(Schema):
    version = whole("The version to serve, and to learn on from.", required=True)


class RebuildSchema(Schema):
    version = whole("The version to start from.", required=True)
    without = fields.String(required=True, metadata={"description": "The sender to leave out."})
    ignore_rollbacks = fields.Boolean(
        load_default=False,
        metadata={"description": "Also learn what a rollback or an upload has left behind."},
    )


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
    for name in message.keys() - schema.fields.keys():
        raise Invalid(unknown_name("field", name, schema.fields), name[:100])
    try:
        loaded: dict[str, Any] = schema.load({k: v for k, v in message.items() if v not in UNSET})
    except ValidationError as error:
        field, causes = next(iter(error.messages_dict.items()))
        first = next(iter(causes.values())) if isinstance(causes, dict) else causes
        raise Invalid(first[0], field) from None
    return loaded

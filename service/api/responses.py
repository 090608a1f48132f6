"""The replies, as the OpenAPI document describes them."""

from typing import Any

from marshmallow import Schema, fields


def _about(description: str, **options: Any) -> dict[str, Any]:
    return {"metadata": {"description": description}, **options}


class ProblemSchema(Schema):
    """An RFC 9457 problem document. A step's or a stream's has its usual fields too."""

    type = fields.String(required=True)
    title = fields.String(required=True)
    status = fields.Integer(required=True)
    detail = fields.String(**_about("What is wrong.", required=True))
    field = fields.String(**_about("The field at fault, where there is one."))
    near = fields.List(fields.String(), **_about("For an unknown policy: similar names."))
    exists = fields.Boolean(**_about("On `PUT` with no admin key: it is there, as asked for."))
    retry_after = fields.Float(**_about("Over a rate limit: how many seconds to wait."))


class _Answer(Schema):
    known = fields.Raw(**_about("False for a state that a table has not learned; a list for many."))
    version = fields.Integer(**_about("The saved version that the values started from."))
    revision = fields.Integer(**_about("The log position that the values have reached."))


class ChoiceSchema(_Answer):
    """The singular fields answer `state`, and the plural ones `states`."""

    action = fields.Integer()
    action_name = fields.String(allow_none=True)
    probability = fields.Float(**_about("How likely this action was to be chosen."))
    actions = fields.List(fields.Integer())
    action_names = fields.List(fields.String(allow_none=True))
    probabilities = fields.List(fields.Float())


class ValuesSchema(_Answer):
    q_values = fields.List(fields.Raw(), **_about("One value per action; a list of such for many."))
    action = fields.Integer(**_about("The best legal action."))
    actions = fields.List(fields.Integer())


class NextActionSchema(ChoiceSchema):
    """There is no action once the episode is over."""

    epsilon = fields.Float(**_about("The share of random actions that was used."))
    stored = fields.Boolean(**_about("Whether the transition is on disk."))
    duplicate = fields.Boolean(**_about("Whether its id had been seen before."))
    applied = fields.Boolean(**_about("With `wait=applied`: whether answers include it now."))
    reason = fields.String(**_about("Why it has not been applied."))


class ReceiptSchema(Schema):
    accepted = fields.Integer(**_about("New transitions, now on disk.", required=True))
    duplicates = fields.Integer(**_about("Transitions whose id had been seen.", required=True))
    applied = fields.Boolean(**_about("Whether answers include them now.", required=True))
    revision = fields.Integer(**_about("The revision that includes them.", required=True))
    reason = fields.String(**_about("Why they have not been applied."))
    line = fields.Integer(**_about("Streams: how many lines have been dealt with."))
    rejected = fields.Integer(**_about("Streams: how many lines were bad."))
    errors = fields.List(fields.Dict(), **_about("Streams: the `line` and `detail` of bad lines."))


class PlayedSchema(Schema):
    """With no batches, it has only `choices`."""

    choices = fields.List(
        fields.Dict(), **_about("For each query, what `/act` gives, or a `detail`.", required=True)
    )
    accepted = fields.Integer(**_about("New steps, now on disk."))
    duplicates = fields.Integer(**_about("Steps whose batch had been seen."))
    rejected = fields.Integer(**_about("Bad steps, which were left out."))
    errors = fields.List(fields.String(), **_about("What was wrong with the first of those."))
    applied = fields.Boolean(**_about("With `wait=applied`: whether they have been learned."))
    revision = fields.Integer(**_about("The revision that includes them."))
    reason = fields.String(**_about("Why they have not been applied."))


class PolicySchema(Schema):
    name = fields.String(required=True)
    kind = fields.String(required=True)
    actions = fields.Raw(**_about("A count, or a list of names.", required=True))
    state_size = fields.Integer(allow_none=True)
    named = fields.Dict(**_about("A state's named parts.", allow_none=True, data_key="fields"))
    states = fields.Dict(**_about("What a state looks like."))
    learning = fields.Dict(**_about("The settings that it learns by."))
    overrides = fields.List(fields.String(), **_about("The settings that no version will change."))
    environment = fields.String(allow_none=True)
    environment_options = fields.Dict()
    evaluation = fields.Dict(**_about("Its returns when it was trained.", allow_none=True))
    version = fields.Integer(required=True)
    revision = fields.Integer(required=True)
    transitions = fields.Dict(**_about("How many were `stored`, and how many `applied`."))
    skipped = fields.Dict(**_about("How many transitions were not learned, by cause."))
    serving = fields.Dict(**_about("What is served, why, what it is waiting for, and any trial."))
    frozen = fields.Boolean(**_about("A frozen TorchScript module is served, but cannot learn."))
    read_as = fields.String(**_about("How another program's file was understood.", allow_none=True))
    hints = fields.List(fields.String(), **_about("What may be wrong, in plain words."))
    events = fields.List(fields.Dict(), **_about("The learner's latest decisions, with reasons."))
    live = fields.Dict(**_about("Figures from the transitions that it is sent."))
    applied = fields.Boolean(**_about("After a change: whether the learner has carried it out."))
    reason = fields.String(**_about("Why it has not."))
    awaited_revision = fields.Integer(**_about("The revision that will include the change."))


class VersionsSchema(Schema):
    versions = fields.List(
        fields.Dict(),
        **_about("Each one's `version`, `origin`, `revision`, `time` and own returns."),
    )
    version = fields.Integer(**_about("The one that the served values started from."))
    learned_since = fields.Integer(**_about("How many transitions they have learned since."))


_VERDICT = (
    "The `direction` of its returns, with a `detail`; and `findings`, each with a `problem`, "
    "`advice`, `remedies` and perhaps a `sender`."
)


class VerdictsSchema(Schema):
    verdicts = fields.Dict(**_about(f"By the name of each policy. {_VERDICT}", required=True))


class ActivitySchema(Schema):
    id = fields.Integer(**_about("Differs for a policy that was deleted and created again."))
    time = fields.Float(**_about("The service's clock, in seconds since 1970."))
    verdict = fields.Dict(**_about(_VERDICT))
    seen = fields.Integer(**_about("Transitions believed since the last rollback or upload."))
    local_players = fields.Dict(
        **_about("Who asked this host for a copy in five minutes: a `total`, and some `senders`.")
    )
    points = fields.List(fields.Dict(), **_about("Figures over time, a second or more apart."))
    actions = fields.List(fields.Dict(), **_about("Each `action` with its recent `share`."))
    table_states = fields.Integer(allow_none=True)
    rejected = fields.List(fields.Dict(), **_about("What this host has lately refused, and why."))
    hints = fields.List(fields.String(), **_about("Why learning cannot work, in plain words."))


class SendersSchema(Schema):
    senders = fields.List(
        fields.Dict(),
        **_about(
            "Up to 100, the unusual first: counts, `rewards`, and if `set_aside`, `unusual`, "
            "`trusted`, `blocked` or `undone`."
        ),
    )
    total = fields.Integer(**_about("How many senders there were."))
    hidden = fields.Integer(**_about("How many more match than are listed."))
    since = fields.Integer(**_about("The revision after which the log was read."))


class RowsSchema(Schema):
    total = fields.Integer(**_about("How many states match."))
    rows = fields.List(
        fields.Dict(),
        **_about(
            "Each one's key as `state`, a `label` with ranges and names, an `example` of a state "
            "that falls there, its `q_values` and its best `action`."
        ),
    )


class PoliciesSchema(Schema):
    policies = fields.List(fields.Nested(PolicySchema), required=True)


class MintedSchema(Schema):
    token = fields.String(required=True)
    expires = fields.Float(**_about("In seconds since 1970.", required=True))


class HealthSchema(Schema):
    status = fields.String(required=True)

"""From decoded JSON to checked queries and transitions, for one policy."""

from typing import Any

from ...models.errors import Invalid, shown
from ...models.policy import Policy
from ...models.spaces.builds import Builds
from ...models.tables.shapes import shape_check
from ...models.transitions import SHORT_FORM, Transition, transition_from
from . import limits
from .batches import Batches, Stretch, checked_batches
from .fields import Context, batch_limit, each, reader
from .schemas import (
    ActSchema,
    BatchSchema,
    BeginSchema,
    PlayQuerySchema,
    PlaySchema,
    QuerySchema,
    StepSchema,
    TransitionSchema,
)

Fields = dict[str, Any]
Identified = tuple[Transition, str | None]

_ONLY_IN_TRANSITIONS = {"action", "reward", "next_state"}
_ONLY_IN_QUERIES = ("id", "epsilon", "min_revision")


class Messages:
    def __init__(self, policy: Policy, builds: Builds) -> None:
        description, self._check_shape = policy.description, shape_check(policy)
        context, self.builds = Context(description, builds), builds
        self.sarsa = getattr(description.learning, "algo", None) == "sarsa"
        self._most_states = limits.QUERY_VALUES // description.actions.count
        self._q = reader(QuerySchema, context)
        self._act = reader(ActSchema, context)
        self._begin = reader(BeginSchema, context)
        self._step = reader(StepSchema, context)
        self._transition = reader(TransitionSchema, context)
        self._batch = reader(BatchSchema, context)
        self._most_steps = batch_limit(description, 2)
        self._transitions = each(self.transition, self._most_steps)
        self._play = reader(PlaySchema, context)
        self._play_query = reader(PlayQuerySchema, context)
        self.batches = Batches(context, self._check_shape)

    def q(self, message: Any) -> Fields:
        return self._query(self._q(message), message)

    def act(self, message: Any) -> Fields:
        return self._query(self._act(message), message)

    def step(self, message: Any) -> tuple[Fields, Transition | None]:
        """The query that a step makes and, unless it begins an episode, its transition."""
        if type(message) is dict and _ONLY_IN_TRANSITIONS.isdisjoint(message):
            return self._query(self._begin(message), message), None
        query = self._step(message if type(message) is dict else _spelt_out(message))
        fields = query.copy()
        for name in _ONLY_IN_QUERIES:
            fields.pop(name, None)
        step = self._checked(fields, message)
        query["state"], query["mask"] = step.next_state, step.next_mask
        query["previous"] = step.action
        return _with_skill(query) if "skill" in query else query, step

    def play(self, message: Any) -> tuple[list[tuple[str, list[Stretch]]], list[Any], int | None]:
        """Its batches and its queries, whose values are yet to be read, and its `known_actions`."""
        fields = self._play(message)
        try:
            batches = checked_batches(fields.get("batches", []))
        except Invalid as error:
            raise error.within("batches") from None
        if sum(len(one["actions"]) for _, some in batches for one in some) > self._most_steps:
            raise Invalid(f"a message may have up to {self._most_steps:,} steps", "batches")
        return batches, fields.get("queries", []), fields.get("known_actions")

    def play_query(self, message: Any, known_actions: int | None) -> Fields:
        fields = self._play_query(message)
        if known_actions:
            fields["known_actions"] = known_actions
        return self._query(fields, message)

    def transition(self, message: Any) -> Identified:
        fields = self._transition(message if type(message) is dict else _spelt_out(message))
        message_id = fields.pop("id", None)
        step = self._checked(fields, message)
        if self.sarsa and step.next_action is None and not (step.terminated or step.truncated):
            raise Invalid("a SARSA policy needs the action played in next_state", "next_action")
        return step, message_id

    def transitions(self, message: Any) -> tuple[list[Identified], str | None]:
        """A transition, a list of them or a batch; and the id of the whole, if it has one."""
        if type(message) is dict and "transitions" in message:
            batch = self._batch(message)
            try:
                return self._transitions(batch["transitions"]), batch.get("id")
            except Invalid as error:
                raise error.within("transitions") from None
        if _is_list(message):
            return self._transitions(message), None
        return [self.transition(message)], None

    def _checked(self, fields: Fields, message: Any) -> Transition:
        known = fields.pop("known_actions", None)
        step = transition_from(fields)
        if (known or self.builds.gained_actions) and not (step.next_mask or step.terminated):
            sent = _spelt_out(message)["next_state"]
            played = max(step.action, step.next_action or 0)
            step.next_mask = self.builds.mask_for(sent, known, played)
        if self._check_shape:
            self._check_shape(step.state, "state")
            if not step.terminated:  # or else it is never looked up, and may be a placeholder
                self._check_shape(step.next_state, "next_state")
        return step

    def _query(self, fields: Fields, message: Any) -> Fields:
        """For many states, it gains their `count`. An old build's gains masks."""
        if "skill" in fields:
            fields = _with_skill(fields)
        known = fields.get("known_actions")
        may_lack_actions = known or self.builds.gained_actions
        if "state" in fields:
            if fields.get("states"):
                raise Invalid("give state or states, not both", "states")
            if "masks" in fields:
                raise Invalid("one state takes mask, not masks", "masks")
            if self._check_shape:
                self._check_shape(fields["state"], "state")
            if may_lack_actions and "mask" not in fields:
                fields["mask"] = self.builds.mask_for(
                    message["state"], known, fields.get("previous", 0)
                )
            return fields
        if "states" not in fields:
            raise Invalid("this field is required", "state")
        fields["count"] = count = len(message["states"])
        if count > self._most_states:
            raise Invalid(
                f"with so many actions, a query may have {self._most_states:,} states", "states"
            )
        if "mask" in fields:
            raise Invalid("many states take masks, one for each, not mask", "mask")
        if "masks" in fields and len(fields["masks"]) != count:
            raise Invalid(f"expected one for each of {count} states", "masks")
        if self._check_shape:
            for state in fields["states"]:
                self._check_shape(state, "states")
        if may_lack_actions:
            pairs = zip(message["states"], fields.get("masks") or [None] * count, strict=True)
            fields["masks"] = [mask or self.builds.mask_for(sent, known) for sent, mask in pairs]
        return fields


def _with_skill(query: Fields) -> Fields:
    """A skill takes the place of exploring, and at 1 is plain greedy play."""
    if query.get("epsilon"):
        raise Invalid("give skill or epsilon, not both", "skill")
    if query["skill"] == 1:
        del query["skill"]
    return query | {"epsilon": 0.0}


def transition_count(message: Any) -> int:
    """How many a message to `/transitions` holds, without checking them."""
    if type(message) is dict:
        message = message.get("transitions")
    return (len(message) or 1) if _is_list(message) else 1


def _is_list(message: Any) -> bool:
    """Of transitions. A short form's second item is its action, never a list or an object."""
    return type(message) is list and (len(message) < 2 or type(message[1]) in (list, dict))


def _spelt_out(message: Any) -> Any:
    if type(message) is dict:
        return message
    if type(message) is not list or len(message) not in (4, 5):
        raise Invalid(
            "expected a transition: an object, or [state, action, reward, next_state] with "
            f"terminated as an optional fifth; got {shown(message)}"
        )
    return dict(zip(SHORT_FORM, message, strict=False))

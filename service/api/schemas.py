"""The messages that games send: queries, transitions and steps."""

from typing import Any

from marshmallow import Schema

from ...models.errors import Invalid
from ...models.policy import NetworkDescription
from ...models.spaces import Mask, VectorStates
from ...models.transitions import Check, flag, number
from . import limits
from .fields import Checked, Context, always, batch_limit, count, each, label, positive, share

_STATE = {"type": ["integer", "string", "array", "object"]}
_MASK = {"type": "array", "items": {"type": ["boolean", "integer"]}}
_ACTION = {"type": ["integer", "string"]}
_LABEL = {"type": ["string", "integer"]}
_SHARE = {"type": "number", "minimum": 0, "maximum": 1}
_COUNT = {"type": "integer", "minimum": 0}
_FLAG = {"type": "boolean"}

# Fields that several messages have. Each schema works on its own copy.
_EPSILON = Checked(always(share), _SHARE, "The share of random actions.")
_SKILL = Checked(always(share), _SHARE, "How well to play: 0 is at random, and 1 the best it can.")
_KNOWN_ACTIONS = Checked(
    always(positive),
    {"type": "integer", "minimum": 1},
    "For a policy that has gained actions: how many of them this build of the game knows.",
)
_EPISODE = Checked(always(label), _LABEL, "A name for the episode, to keep players apart.")
_ID = Checked(always(label), _LABEL, "Sent again with the same id, a message counts once.")
_MIN_REVISION = Checked(always(count), _COUNT, "Wait for values that are at least this new.")


def _state(context: Context) -> Check:
    return context.builds.state_reader()


def _states(context: Context) -> Check:
    """A table's come as a list, and a network's end to end in one block of bytes."""
    description = context.description
    most = batch_limit(description, 1)
    one_by_one = each(_state(context), most)
    if not isinstance(description, NetworkDescription):
        return one_by_one
    read_all = description.states.read_all

    def read(states: Any) -> bytes:
        at_once = type(states) is list and len(states) <= most and read_all(states)
        return at_once or b"".join(one_by_one(states))

    return read


def _next_state(context: Context) -> Check:
    """Empty text is a state to a table, and can only mean "unset" to a network."""
    read = _state(context)
    if isinstance(context.description.states, VectorStates):
        return lambda state: None if state == "" else read(state)
    return read


def _action(context: Context) -> Check:
    return context.description.actions.read


def _reward(context: Context) -> Check:
    if (accepted := context.description.learning.reward_range) is None:
        return number
    low, high = accepted

    def read(reward: Any) -> float:
        if not low <= (checked := number(reward)) <= high:
            raise Invalid(f"{reward} is outside the policy's reward_range, {low:g} to {high:g}")
        return checked

    return read


def _mask(context: Context) -> Check:
    def read(mask: Any) -> Mask | None:
        if mask is None or mask == []:
            return None
        legal = context.builds.read_mask(mask)
        if not any(legal):
            raise Invalid("no action is legal")
        return legal

    return read


class QuerySchema(Schema):
    """Give `state`, or `states` for many at once."""

    state = Checked(_state, _STATE, "What the game looks like now.", unset=(None,))
    mask = Checked(_mask, _MASK, "Which actions are legal: one flag per action.")
    states = Checked(_states, {"type": "array"}, "Many states.", unset=(None,))
    masks = Checked(
        lambda context: each(_mask(context)), {"type": "array"}, "A mask for each of the states."
    )
    known_actions = _KNOWN_ACTIONS
    min_revision = _MIN_REVISION


class ActSchema(QuerySchema):
    """Give `state`, or `states` for many at once. Greedy without `epsilon` or `skill`."""

    epsilon = _EPSILON
    skill = _SKILL
    episode = _EPISODE


class BeginSchema(ActSchema):
    """The first state of an episode."""

    id = _ID


class TransitionSchema(Schema):
    """One step of a game."""

    state = Checked(_state, _STATE, "The state that the action was taken in.", required=True)
    action = Checked(_action, _ACTION, "The action played, by index or name.", required=True)
    reward = Checked(_reward, {"type": "number"}, "What it earned.", required=True)
    next_state = Checked(
        _next_state, _STATE, "Where it led. Optional only if terminated.", unset=(None, [])
    )
    terminated = Checked(always(flag), _FLAG, "The game ended.")
    done = Checked(always(flag), _FLAG, "As `terminated`, unless `truncated` is true.")
    truncated = Checked(always(flag), _FLAG, "The episode was cut short, as by a time limit.")
    next_mask = Checked(
        lambda context: context.builds.read_mask, _MASK, "Which actions are legal in `next_state`."
    )
    next_action = Checked(_action, _ACTION, "For SARSA: the action played in `next_state`.")
    episode = _EPISODE
    probability = Checked(always(share), _SHARE, "The action's probability, as `/act` gave it.")
    version = Checked(always(count), _COUNT, "The version that chose the action.")
    skill = _SKILL
    known_actions = _KNOWN_ACTIONS
    id = _ID


class StepSchema(TransitionSchema):
    """A transition, answered with the action for its `next_state`."""

    epsilon = _EPSILON
    min_revision = _MIN_REVISION


class PlayQuerySchema(Schema):
    """One player's question. It explores as `/step` does, without `epsilon` or `skill`."""

    state = Checked(_state, _STATE, "What the game looks like now.", required=True)
    mask = QuerySchema._declared_fields["mask"]
    skill = _SKILL
    epsilon = _EPSILON
    episode = _EPISODE
    previous = Checked(_action, _ACTION, "The action just played; none at an episode's start.")


class PlaySchema(Schema):
    """One frame of a client's players. docs/client-protocol.md has the parts."""

    batches = Checked(
        always(lambda batches: batches),
        {"type": "array", "items": {"type": "object"}},
        "Each has an `id`, and stretches of `episodes` with a list for each field.",
    )
    queries = Checked(
        always(each(lambda query: query, limits.QUERIES)),
        {"type": "array", "items": {"type": "object"}},
        "Each has `state`; optional `mask`, `episode`, `previous`, `skill` and `epsilon`.",
    )
    known_actions = _KNOWN_ACTIONS


class BatchSchema(Schema):
    """Many transitions, accepted whole or not at all."""

    transitions = Checked(
        always(lambda transitions: transitions),
        {"type": "array", "items": {"$ref": "#/components/schemas/Transition"}},
        "Learned in this order.",
        required=True,
    )
    id = _ID

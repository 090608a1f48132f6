"""From a log file's lines to checked transitions, and the spaces that they imply."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from ..models.action_order import places_in
from ..models.errors import Invalid, refuse_alike, shown, unknown_name
from ..models.files.logs.reader import Log, following_rows
from ..models.files.logs.sheets import list_in
from ..models.hyperparameters import BLANK_TABLE
from ..models.policy import Description, NetworkDescription, TableDescription, kind_of, spaces_of
from ..models.spaces import Actions, DiscreteStates, Mask, VectorStates
from ..models.spaces.fields import states_of, written_fields
from ..models.spaces.guess import guess_fields
from ..models.spaces.keys import state_key
from ..models.spaces.layouts import Fields
from ..models.transitions import SHORT_FORM, Transition, field_reader, flag, number, transition_from


def leave_out(log: Log, unwanted: Collection[str]) -> int:
    """Drops the lines of those senders, and those that a rebuild undid. Returns how many."""
    unset = [None] * len(log.places)
    senders, undone = log.fields.get("sender", unset), log.fields.pop("undone", unset)
    known = {str(sender) for sender in senders if sender is not None}
    for name in set(unwanted) - known:
        raise Invalid(unknown_name("sender", name, known), "--without")
    pairs = zip(senders, undone, strict=True)
    wanted = [not gone and (who is None or str(who) not in unwanted) for who, gone in pairs]
    if not any(wanted):
        raise Invalid("no transition is left", "--without")
    return log.keep(wanted)


def order_given(setting: Any, log: Log, actions: Actions, source: str) -> Actions | None:
    """The log's order of actions, if the `actions` setting has one. `source` gave `actions`."""
    if setting is None or setting == actions.count:
        return None
    if setting == actions.written():
        return actions
    fits = type(setting) is list and len(setting) == actions.count and log.description is None
    if fits and places_in(actions, order := Actions.of(setting)):
        return order
    raise Invalid(
        f"has no effect, since {source} has the actions {actions.written()}: "
        "add some with `qloop convert --add-actions`",
        "actions",
    )


def description_for(log: Log, kind: str, actions: Any) -> Description:
    """That of the policy which the log came from or, failing that, what its lines show."""
    source = log.description
    if source is not None and kind_of(source) == kind:
        return source
    try:
        space = Actions.of(actions) if actions else source.actions if source else _actions(log)
    except Invalid as error:
        raise error.within("actions") from None
    environment = source.environment if source else None
    named = _named_states(log, kind == "table")
    if kind == "dqn":
        states = named or _plain_numbers(log)
        return NetworkDescription(actions=space, states=states, layers=(), environment=environment)
    if source is not None and not named and getattr(source.states, "layout", None):
        raise Invalid(
            "this log has a network's flattened states, which a table would never be sent"
        )
    return TableDescription(
        actions=space,
        states=named or DiscreteStates(),
        learning=BLANK_TABLE,
        environment=environment,
    )


def _named_states(log: Log, tabular: bool) -> VectorStates | None:
    """For a log of objects. A table takes even those that have no fixed fields."""
    if log.description and (fields := spaces_of(log.description).fields):
        with suppress(Invalid):  # a network's numbers may lack the bins that a table needs
            return states_of(fields, tabular)
    if type(_decoded(log.fields["state"][0])) is not dict:
        return None
    examples = [*log.fields["state"], *filter(None, log.fields.get("next_state", ()))]
    try:
        states = states_of(guess_fields(list(map(_decoded, examples)), tabular), tabular)
    except Invalid as error:
        if not (tabular and _are_whole(examples)):
            raise error.within("state") from None
        log.notes.append(f"The table takes any object, and has no fields: {error}.")
        return None
    assert isinstance(states.layout, Fields)
    log.notes.append(f"Fields: {orjson.dumps(written_fields(states.layout)).decode()}")
    return states


def _are_whole(states: list[Any]) -> bool:
    """Whether a table can take them as they are."""
    try:
        return all(state_key(state) is not None for state in states)
    except Invalid:
        return False


def _plain_numbers(log: Log) -> VectorStates:
    try:
        return VectorStates(np.asarray(_decoded(log.fields["state"][0]), float).shape or (1,))
    except (ValueError, TypeError):
        raise Invalid(
            "a network needs states that are numbers: train a table, "
            "or give a network that takes these states with --init"
        ) from None


def _decoded(state: Any) -> Any:
    """A cell of a CSV has it as text."""
    if type(state) is str and state.startswith("{"):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(state)
    return list_in(state) if type(state) is str and state.startswith(("[", "(")) else state


def _actions(log: Log) -> Actions:
    played = [action for action in log.fields["action"] if action is not None]
    if played and all(type(action) is str for action in played):
        names = sorted(set(played))
        refuse_alike("action", names)
        masks, later = log.fields.get("next_mask", ()), log.fields.get("next_action", ())
        if any(type(mask) is list and not all(mask) and any(mask) for mask in masks) or any(
            type(action) in (int, float) for action in later
        ):
            raise Invalid(
                "the log has masks or numbers for actions, but does not say in which order their "
                f"names go: {_order_option(names)}"
            )
        return Actions.of(names)
    return Actions.of(int(max((one for one in played if type(one) in (int, float)), default=0)) + 1)


def _check_masks(log: Log, actions: Actions) -> None:
    """Where a log names what was played, that shows whether its masks are in this order."""
    fields, names = log.fields, actions.names or ()
    for row, then in following_rows(fields).items():
        mask, played = fields["next_mask"][row], fields["action"][then]
        legal = dict(zip(names, mask, strict=False)) if type(mask) is list else {}
        leads_there = "next_state" in fields and fields["next_state"][row] == fields["state"][then]
        if leads_there and type(played) is str and not legal.get(played, True):
            raise Invalid(
                f"its mask forbids {shown(played)}, which is played next: {_order_option(names)}",
                f"line {log.places[row]}",
            )


def _order_option(names: Sequence[str]) -> str:
    return f'add --set "actions={list(names)}", with the names in the order of the game\'s masks'


def _action_checks(logged: Actions, actions: Actions) -> dict[str, Any]:
    """A log numbers its actions in its own order. The policy may have more."""
    if not (logged.names and actions.names) or actions.names[: logged.count] == logged.names:
        return {"action": actions.read, "next_action": actions.read, "next_mask": actions.read_mask}
    places = places_in(actions, logged)
    if places is None:
        raise Invalid(
            f"the policy's actions are {actions.written()}, and the log's are {logged.written()}: "
            "name them alike, or add some with `qloop convert --add-actions`"
        )

    def action(value: Any) -> int:
        return places[logged.read(value)]

    def mask(value: Any) -> Mask:
        legal = dict(zip(places, logged.read_mask(value), strict=True))
        return [legal.get(place, False) for place in range(actions.count)]

    return {"action": action, "next_action": action, "next_mask": mask}


def _lines(log: Log, description: Description) -> Iterator[dict[str, Any]]:
    numeric = ("state", "next_state") if isinstance(description.states, VectorStates) else ()
    columns = [map(_decoded, one) if name in numeric else one for name, one in log.fields.items()]
    return (dict(zip(log.fields, row, strict=True)) for row in zip(*columns, strict=True))


def transitions_in(log: Log, description: Description, order: Actions | None) -> list[Transition]:
    """`order` is what the user says that the log's numbers and masks mean."""
    known = log.description.actions if log.description else None
    logged = known if known and known.names else order
    if logged is None and description.actions.names and "next_mask" in log.fields:
        _check_masks(log, description.actions)
    checks: dict[str, Any] = dict.fromkeys(["terminated", "done", "truncated"], flag)
    checks |= dict.fromkeys(["state", "next_state"], description.states.read)
    checks |= _action_checks(logged or description.actions, description.actions)
    checks |= {"reward": number, "episode": str, "sender": str}
    required = SHORT_FORM[: 3 if log.has_rewards else 2]
    read = field_reader(checks, dict.fromkeys(checks, (None, [])), required)
    # A move to imitate stands alone.
    alone = {} if log.has_rewards else {"reward": 0.0, "terminated": True}
    transitions = []
    for place, line in zip(log.places, _lines(log, description), strict=True):
        try:
            transitions.append(transition_from(read(line) | alone))
        except Invalid as error:
            raise Invalid(str(error), f"line {place}") from None
    return transitions


def understood(log: Log, first: Transition) -> list[str]:
    """How the columns were taken, and what that makes of the first transition."""
    taken = (
        f"{role}={','.join(names if len(names) < 5 else [names[0], '…', names[-1]])}"
        for role, names in log.mapping.items()
    )
    left_out = f"; left out {', '.join(log.ignored)}" if log.ignored else ""
    state, action, later = (
        shown(log.fields.get(role, [None])[0]) for role in ("state", "action", "next_state")
    )
    outcome = "ends the game" if first.terminated else f"leads to {later}"
    what = f"earns {first.reward:g} and {outcome}" if log.has_rewards else "is played"
    example = f"in state {state}, action {action} {what}"
    return [f"Columns: {' '.join(taken)}{left_out}. Line {log.places[0]}: {example}."]

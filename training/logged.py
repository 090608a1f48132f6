"""From a log file's lines to checked transitions, and the spaces that they imply."""

import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np

from ..models.episodes import scoped
from ..models.errors import Invalid, unknown_name
from ..models.fields import field_reader
from ..models.files.logs import Log
from ..models.policy import Description, NetworkDescription, TableDescription, kind_of
from ..models.spaces import Actions, Numbers
from ..models.transitions import SHORT_FORM, Transition, flag, number, transition_from


def leave_out(log: Log, unwanted: Collection[str]) -> int:
    """Drops the lines of those senders, and those that a rebuild undid. Returns how many."""
    senders = {str(line["sender"]) for _, line in log.lines if "sender" in line}
    for name in set(unwanted) - senders:
        raise Invalid(unknown_name("sender", name, senders), "--without")
    before = len(log.lines)
    log.lines = [
        (place, line)
        for place, line in log.lines
        if not line.pop("undone", False) and line.get("sender") not in unwanted
    ]
    if not log.lines:
        raise Invalid("no transition is left", "--without")
    return before - len(log.lines)


def description_for(log: Log, kind: str, actions: Any) -> Description:
    """That of the policy which the log came from or, failing that, what its lines show."""
    source = log.description
    if source is not None and kind_of(source) == kind:
        return source
    if source is not None and kind == "table" and getattr(source.states, "layout", None):
        raise Invalid(
            "this log has a network's flattened states, which a table would never be sent"
        )
    try:
        space = Actions.of(actions) if actions else source.actions if source else _actions(log)
    except Invalid as error:
        raise error.within("actions") from None
    environment = source.environment if source else None
    if kind == "table":
        return TableDescription(actions=space, environment=environment)
    try:
        shape = np.asarray(log.lines[0][1].get("state"), float).shape
    except (ValueError, TypeError):
        raise Invalid(
            "a network needs states that are numbers: train a table, "
            "or give a network that takes these states with --init"
        ) from None
    return NetworkDescription(
        actions=space, states=Numbers(shape or (1,)), layers=(), environment=environment
    )


def check_actions_agree(log: Log, description: Description) -> None:
    """An exported log has actions by number. The policy may have gained more since."""
    logged = log.description and log.description.actions.names
    names = description.actions.names
    if logged and names and names[: len(logged)] != logged:
        raise Invalid(f"its actions are {list(names)}, and the log's are {list(logged)}", "--init")


def _actions(log: Log) -> Actions:
    played: list[Any] = [line.get("action") for _, line in log.lines]
    if all(type(action) is str for action in played):
        names = sorted(set(played))
        plain = [unicodedata.normalize("NFKC", name).casefold().strip(" .") for name in names]
        if alike := [name for name, one in zip(names, plain, strict=True) if plain.count(one) > 1]:
            raise Invalid(f"{alike[0]!r} and {alike[1]!r} look like one action: spell it one way")
        return Actions.of(names)
    return Actions.of(int(max((one for one in played if type(one) in (int, float)), default=0)) + 1)


def transitions_in(log: Log, description: Description) -> list[Transition]:
    states, actions = description.states, description.actions
    checks: dict[str, Any] = dict.fromkeys(["terminated", "done", "truncated"], flag)
    checks |= dict.fromkeys(["state", "next_state"], states.read)
    checks |= dict.fromkeys(["action", "next_action"], actions.read)
    checks |= {"reward": number, "next_mask": actions.read_mask, "episode": str, "sender": str}
    read = field_reader(checks, dict.fromkeys(checks, (None, [])), SHORT_FORM[:3])
    transitions = []
    for place, line in log.lines:
        try:
            fields = read(line)
            fields["episode"] = scoped(fields.pop("sender", ""), fields.get("episode"))
            transitions.append(transition_from(fields))
        except Invalid as error:
            raise Invalid(str(error), f"line {place}") from None
    return transitions

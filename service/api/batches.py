"""A client's batches: stretches of episodes, with a list for each field."""

from collections.abc import Callable
from itertools import repeat
from typing import Any, cast

from msgspec.structs import asdict

from ...models.errors import Invalid, shown, unknown_name
from ...models.transitions import EasyTransition, Transition, flag, transition_from
from .fields import Checked, Context, count, label, share
from .schemas import TransitionSchema

_LISTS = ("states", "actions", "rewards", "probabilities", "masks")
_FIELDS = (*_LISTS, "episode", "version", "skill", "next_action", "terminated", "truncated")
Stretch = dict[str, Any]


class Batches:
    def __init__(self, context: Context, check_shape: Callable[[Any, str], None] | None) -> None:
        self._builds = context.builds
        self._check_shape, fields = check_shape, TransitionSchema._declared_fields
        self._state, self._action, self._reward, self._mask = (
            cast(Checked, fields[name]).check(context)
            for name in ("state", "action", "reward", "next_mask")
        )

    def read(
        self, stretch: Stretch, known_actions: int | None, errors: list[Invalid]
    ) -> list[Transition]:
        """A bad step adds to the errors, and costs none of the others."""
        try:
            return self._steps(stretch, known_actions)
        except Invalid as error:
            if (steps := len(stretch["actions"])) == 1:
                errors.append(error)
                return []
        halves = _part(stretch, 0, steps // 2), _part(stretch, steps // 2, steps)
        return [step for half in halves for step in self.read(half, known_actions, errors)]

    def _steps(self, stretch: Stretch, known_actions: int | None) -> list[Transition]:
        field = "terminated"
        try:
            terminated = flag(stretch.get(field) or False)
            truncated = flag(stretch.get(field := "truncated") or False)
            episode = _optional(label, stretch.get(field := "episode"))
            version = _optional(count, stretch.get(field := "version"))
            skill = _optional(share, stretch.get(field := "skill"))
            last_action = _optional(self._action, stretch.get(field := "next_action"))
            field, (*given, last) = "state", stretch["states"]
            states = list(map(self._state, given))
            states.append(None if last is None else self._state(last))
            if self._check_shape:
                for state in states[: -1 if terminated or last is None else None]:
                    self._check_shape(state, "")
            field = "action"
            actions = list(map(self._action, stretch["actions"]))
            field = "reward"
            rewards = list(map(self._reward, stretch["rewards"]))
            field, nothing = "probability", [None] * len(actions)
            chances = [_optional(share, one) for one in stretch.get("probabilities") or nothing]
            field = "mask"
            masks = [self._mask(one) if one else None for one in stretch.get("masks") or nothing]
        except Invalid as error:
            raise error.within(field) from None
        for mask in filter(None, masks[:-1]):
            if not any(mask):
                raise Invalid("no action is legal, yet terminated is not true", "mask")
        if known := self._builds.mask_for(given[0], known_actions, max(actions)):
            masks = [mask or known for mask in masks]
        no, later = repeat(False), [*actions[1:], last_action]
        columns = (states, actions, rewards, states[1:], no, no, repeat(episode), masks, later)
        easy = [] if skill in (None, 1) else [repeat(skill)]
        kind = EasyTransition if easy else Transition
        steps: list[Transition] = list(map(kind, *columns, chances, repeat(version), *easy))
        ending = {"terminated": terminated, "truncated": truncated}
        steps[-1] = transition_from(asdict(steps[-1]) | ending)
        return steps


def checked_batches(batches: Any) -> list[tuple[str, list[Stretch]]]:
    """Each one's id and stretches, if they have the right form. Their values are read later."""
    if type(batches) is not list or not all(
        type(batch) is dict
        and batch.keys() == {"id", "episodes"}
        and type(batch["episodes"]) is list
        for batch in batches
    ):
        raise Invalid(f"expected a list of objects with id and episodes, got {shown(batches)}")
    return [(label(one["id"]), list(map(_checked_stretch, one["episodes"]))) for one in batches]


def _checked_stretch(stretch: Any) -> Stretch:
    if type(stretch) is not dict:
        raise Invalid(f"expected an object for each of the episodes, got {shown(stretch)}")
    for name in stretch.keys() - _FIELDS:
        raise Invalid(unknown_name("field", name, _FIELDS))
    if type(actions := stretch.get("actions")) is not list or not actions:
        raise Invalid(f"expected a list of actions, got {shown(actions)}")
    for name in _LISTS:
        column, size = stretch.get(name), len(actions) + (name == "states")
        if (column or name in _LISTS[:3]) and (type(column) is not list or len(column) != size):
            raise Invalid(f"expected a list of {size} {name}, got {shown(column)}")
    return stretch


def _part(stretch: Stretch, start: int, stop: int) -> Stretch:
    part = stretch | {name: stretch[name][start:stop] for name in _LISTS if stretch.get(name)}
    part["states"] = stretch["states"][start : stop + 1]
    if stop < len(stretch["actions"]):
        part |= {"terminated": False, "truncated": False, "next_action": None}
    return part


def _optional(check: Any, value: Any) -> Any:
    return None if value is None else check(value)

"""A policy's spaces as they grow, and how a state of earlier ones is read in later ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..errors import Invalid
from . import Actions, StateSpace, VectorStates
from .fields import covers, plainest, states_of, with_fields
from .layouts import Fields, Grid, Layout


class Spaces(msgspec.Struct, frozen=True):
    states: StateSpace
    actions: Actions

    @property
    def fields(self) -> Fields | None:
        layout = getattr(self.states, "layout", None)
        return layout if isinstance(layout, Fields) else None

    @property
    def counts(self) -> tuple[int, int]:
        """Of actions, and of a state's numbers."""
        return self.actions.count, getattr(self.states, "size", 0)

    def plus(self, fields: Any = None, actions: int | Sequence[str] | None = None) -> "Spaces":
        """What it has already is not added again."""
        grown = self
        try:
            if fields is not None:
                grown = replace(grown, states=self._with_fields(fields))
        except Invalid as error:
            raise error.within("add_fields") from None
        try:
            if actions is not None:
                grown = replace(grown, actions=_with_actions(self.actions, actions))
        except Invalid as error:
            raise error.within("add_actions") from None
        return grown

    def _with_fields(self, written: Any) -> VectorStates:
        if self.fields is None or cast(VectorStates, self.states).bins:
            raise Invalid(
                "this policy was made without `fields`. If its states are objects, "
                "`qloop train --from` its log makes one that has them"
            )
        return states_of(with_fields(self.fields, written), cast(Any, self.states).by_fields)

    def cover(self, earlier: "Spaces") -> bool:
        """Whether all that could be sent to those can be sent to these, and means the same."""
        old, new = earlier.actions, self.actions
        return new.labels[: old.count] == old.labels and _cover(self.states, earlier.states)


def _with_actions(old: Actions, added: Any) -> Actions:
    more = Actions.of(added)
    if more.names is None:
        count = Actions.of(old.count + more.count).count
        if old.names is None:
            return Actions(count)
        return Actions.of([*old.names, *map(str, range(old.count, count))])
    names = [name for name in more.names if name not in old.labels]
    return Actions.of([*old.labels, *names]) if names else old


def _cover(new: StateSpace, old: StateSpace) -> bool:
    if not (isinstance(new, VectorStates) and isinstance(old, VectorStates)):
        return new == old
    if new.layout is None or old.layout is None or new.bins:
        # Numbers can be added to the end of a plain list.
        plain = new == VectorStates((new.size,)) and old == VectorStates((old.size,))
        return new == old or (plain and old.size <= new.size)
    alike = replace(old, shape=new.shape, layout=new.layout) == new
    return alike and covers(new.layout, old.layout)


class Widening:
    """From checked states of earlier spaces to those of later ones."""

    def __init__(self, old: VectorStates, new: VectorStates) -> None:
        self.old, self.new = old, new
        # For each of the old numbers, its place among the new; and what the others are then.
        self.places: NDArray[np.intp] = np.arange(old.size)
        self.defaults: NDArray[np.float32] = np.zeros(new.size, np.float32)
        if old.layout and new.layout:
            place_of = {column: at for at, column in enumerate(new.layout.columns())}
            self.places = np.array([place_of[column] for column in old.layout.columns()])
            packed = with_defaults(new.layout, old.layout).pack(plainest(old.layout))
            self.defaults = np.frombuffer(packed, np.float32).copy()
            self.defaults[self.places] = 0

    @cached_property
    def added(self) -> NDArray[np.intp]:
        return np.setdiff1d(np.arange(self.new.size), self.places)

    def rows(self, states: Sequence[bytes]) -> NDArray[np.float32]:
        narrow = self.old.stack(states)
        wide = np.tile(self.defaults, (len(narrow), 1))
        wide[:, self.places] = narrow
        return wide

    def earlier_key(self, state: bytes) -> str:
        """The row that a table would have had for it. A new choice has none, and stands alone."""
        numbers = self.new.stack([state])[0]
        if numbers[self.new_choices].any():
            return self.new.fields_key(state)
        return self.old.fields_key(numbers[self.places].tobytes())

    @cached_property
    def new_choices(self) -> list[int]:
        """Their places, where the field was there before."""
        if not (self.old.layout and self.new.layout):
            return []
        paths, columns = {one.path for one in self.old.layout.columns()}, self.new.layout.columns()
        return [at for at in self.added.tolist() if columns[at].path in paths]

    def __call__(self, state: bytes) -> bytes:
        wide = self.defaults.copy()
        wide[self.places] = self.old.stack([state])[0]
        return wide.tobytes()


def with_defaults(new: Layout, old: Layout) -> Layout:
    """Every field that `old` lacks gets a default, so that what was sent to it is still taken."""
    if isinstance(new, Grid) and isinstance(old, Grid):
        return replace(new, item=with_defaults(new.item, old.item))
    if not (isinstance(new, Fields) and isinstance(old, Fields)):
        return new
    added = {name: plainest(part) for name, part in new.fields.items() if name not in old.fields}
    fields = {
        name: with_defaults(part, old.fields.get(name, part)) for name, part in new.fields.items()
    }
    return Fields(fields, added | new.defaults | old.defaults)

"""Old builds of a game, which know only the spaces that a policy had before it grew."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from ..transitions import Transition
from . import Mask, State, VectorStates
from .growth import Spaces, Widening


class Earlier(msgspec.Struct, frozen=True):
    """Spaces that a policy had up to this revision."""

    spaces: Spaces
    until: int


class Builds:
    def __init__(self, now: Spaces, earlier: Sequence[Earlier]) -> None:
        self.now, self.generation = now, len(earlier)
        spaces = [*(one.spaces for one in earlier), now]
        self._before = earlier[-1].spaces if earlier else now
        total, states = now.actions.count, now.states
        # By how many actions a build knows: its mask, if it lacks any.
        self._masks: dict[int, Mask | None] = {
            (count := one.actions.count): [at < count for at in range(total)] for one in spaces
        }
        self._masks[total] = None
        self.action_counts = list(self._masks)
        self.gained_actions = len(self._masks) > 1
        # For a field that came later: how many actions a build that sends it must know.
        since = {
            name: one.actions.count
            for one in reversed(spaces)
            for name in (one.fields.fields if one.fields else ())
        }
        self.actions_by_field = {name: n for name, n in since.items() if n > min(self._masks)}
        # By the size of a checked state, which every growth of them changes.
        self._widenings = {
            old.bytes_each: Widening(old, states)
            for old in (one.states for one in spaces)
            if isinstance(old, VectorStates) and isinstance(states, VectorStates)
            if old.size != states.size
        }
        self.actions_by_size = {one.counts[1]: one.actions.count for one in reversed(spaces)}

    @property
    def latest_widening(self) -> Widening | None:
        return self._widenings[max(self._widenings)] if self._widenings else None

    def state_reader(self) -> Callable[[Any], State]:
        """It also takes a flat list of an earlier size."""
        read = self.now.states.read
        if not self._widenings:
            return read

        def read_any(state: Any) -> State:
            widen = type(state) is list and self._widenings.get(4 * len(state))
            return widen(widen.old.read(state)) if widen else read(state)

        return read_any

    def read_mask(self, mask: Any) -> Mask:
        """An old build's has no flags for the actions that it does not know."""
        actions = self.now.actions
        if type(mask) is list and len(mask) in self._masks:
            mask = mask + [False] * (actions.count - len(mask))
        return actions.read_mask(mask)

    def mask_for(self, state: Any, declared: int | None, played: int = 0) -> Mask | None:
        """The actions that a build knows, by what its message shows. None if it knows them all.

        `state` is as it was sent.
        """
        if declared is not None:
            total = self.now.actions.count
            return None if declared >= total else [at < declared for at in range(total)]
        if not self.gained_actions:
            return None
        known = max(self._shown_by(state), played + 1)
        return self._masks[min(count for count in self._masks if count >= known)]

    def _shown_by(self, state: Any) -> int:
        if type(state) is dict:
            return max([n for name, n in self.actions_by_field.items() if name in state], default=0)
        return self.actions_by_size.get(len(state), 0) if type(state) is list else 0

    def shows_newest(self, step: Transition) -> bool:
        """Whether it uses what the latest growth added."""
        if step.action >= self._before.actions.count:
            return True
        if self._before.states == self.now.states or not (latest := self.latest_widening):
            return False
        numbers = latest.new.stack([step.state])[0]
        return bool((numbers != latest.defaults)[latest.added].any())

    def widen(self, transitions: list[Transition]) -> list[Transition]:
        """Brings logged ones up to date, in place."""
        widenings, total = self._widenings, self.now.actions.count
        for step in transitions if self.generation else ():
            if widenings and (widen := widenings.get(len(step.state))):
                step.state = widen(step.state)
                step.next_state = step.next_state and widen(step.next_state)
            if step.next_mask and len(step.next_mask) < total:
                step.next_mask = step.next_mask + [False] * (total - len(step.next_mask))
        return transitions

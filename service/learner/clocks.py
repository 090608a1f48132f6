"""Finding a clock in a game's states: a number that leaves its old values behind for good."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from ...models.spaces import State, StateSpace, VectorStates
from ...models.spaces.keys import state_of
from ...models.spaces.layouts import Box, Column, Path
from ...models.transitions import Transition

# One state in so many transitions is looked at: often at first, and then too seldom to cost time.
_AT_FIRST, _FIRST_TRANSITIONS, _LATER = 25, 20_000, 400
_MOST_AT_ONCE, _MOST_NUMBERS = 64, 512
# States are compared in windows, since a client's players report out of order.
_WINDOW = 8
# A clock has left so many windows behind, and stands still for no more than so many.
_RISES, _STILL = 4, 50
# What starts again with each episode is no clock. So it must outlast episodes, or a long game.
_EPISODES, _TRANSITIONS = 3, 5000
_SILENT_SECONDS, _DAY = 30, 86_400


@dataclass
class _Climb:
    """A number's values have stayed at or above `floor`, and last rose to `mark`."""

    floor: float
    mark: float
    # The counts of episodes and of transitions at which it began.
    episodes: int
    transitions: int
    rises: int = 0
    still: int = 0


class ClockWatch:
    """It follows one sender at a time, since each game has a clock of its own."""

    def __init__(self, states: StateSpace) -> None:
        self._states, self._random = states, Random(0)
        self._sender, self._heard_at = "", 0.0
        self._transitions = self._episodes = 0
        self._owed = 0.0
        self._window: list[dict[Column, float]] = []
        self._climbs: dict[Column, _Climb] = {}
        self._columns: list[Column] = []
        if isinstance(states, VectorStates) and states.size <= _MOST_NUMBERS and not states.bins:
            self._columns = (states.layout or Box(states.shape)).columns()

    def verdicts(self, transitions: Sequence[Transition]) -> Iterator[str | None]:
        """For each window that they fill: where the clock is, or None if there is none."""
        if isinstance(self._states, VectorStates) and not self._columns:
            return
        if (now := time.time()) - self._heard_at > _SILENT_SECONDS:
            self._sender, self._window, self._climbs = transitions[-1].sender, [], {}
        if not (own := [step for step in transitions if step.sender == self._sender]):
            return
        self._heard_at, done = now, 0
        self._owed += len(own) / (_AT_FIRST if self._transitions < _FIRST_TRANSITIONS else _LATER)
        count, self._owed = divmod(self._owed, 1)
        # At random, since a fixed stride can keep step with the episodes.
        for at in sorted(self._random.sample(range(len(own)), min(int(count), _MOST_AT_ONCE))):
            self._count(own[done:at])
            done = at
            self._window.append(self._numbers(own[at].state))
            if len(self._window) == _WINDOW:
                yield self._judge_window(now)
        self._count(own[done:])

    def _count(self, transitions: Sequence[Transition]) -> None:
        self._transitions += len(transitions)
        self._episodes += sum([step.terminated or step.truncated for step in transitions])

    def _numbers(self, state: State) -> dict[Column, float]:
        if isinstance(self._states, VectorStates):
            return dict(zip(self._columns, self._states.stack([state])[0].tolist(), strict=True))
        return dict(_numbers_in(state_of(state), ()))

    def _judge_window(self, now: float) -> str | None:
        window, self._window, earlier, self._climbs = self._window, [], self._climbs, {}
        found = None
        for column in window[0]:
            if len(values := [one[column] for one in window if column in one]) < _WINDOW:
                continue
            low, high = min(values), max(values)
            climb = self._climbs[column] = self._followed(earlier.get(column), low, high)
            lasts = (
                self._episodes - climb.episodes >= _EPISODES
                or self._transitions - climb.transitions >= _TRANSITIONS
            )
            # 32 bits hold today's date only to two minutes, so it hardly rises.
            is_date = any(now - _DAY < low / unit <= high / unit < now + _DAY for unit in (1, 1000))
            if is_date or (climb.rises >= _RISES and lasts):
                found = found or _place(column)
        return found

    def _followed(self, climb: _Climb | None, low: float, high: float) -> _Climb:
        if climb is None or low < climb.floor or climb.still > _STILL:
            return _Climb(low, high, self._episodes, self._transitions)
        if low <= climb.mark:
            climb.still += 1
            return climb
        return _Climb(climb.mark, high, climb.episodes, climb.transitions, climb.rises + 1)


def _numbers_in(value: Any, path: Path) -> Iterator[tuple[Column, float]]:
    if isinstance(value, int):
        yield Column(path), value
    elif isinstance(value, str):
        for at, digits in enumerate(re.findall(r"[0-9]{1,18}", value)):
            yield Column(path, at), int(digits)
    elif isinstance(value, list | dict):
        for step, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers_in(part, (*path, step))


def _place(column: Column) -> str:
    """A column's `choice` tells apart the numbers inside one text."""
    path = str(Column(column.path))[:100]
    named = f"the field {path}" if column.path and isinstance(column.path[0], str) else None
    whole = named or (f"state{path}" if path else "the state")
    return f"number {column.choice + 1} in {whole}" if isinstance(column.choice, int) else whole

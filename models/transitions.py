"""One step of experience."""

import msgspec

from .spaces import Mask, State


class Transition(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """A checked transition. The log stores the fields by position: add new ones at the end."""

    state: State
    action: int
    reward: float
    # None only if terminated.
    next_state: State = None
    # The game ended: nothing can be earned after this.
    terminated: bool = False
    # The episode was cut short, but `next_state` still has a future.
    truncated: bool = False
    episode: str | None = None
    next_mask: Mask | None = None
    next_action: int | None = None
    # How likely the action was, and the version that chose it.
    probability: float | None = None
    version: int | None = None

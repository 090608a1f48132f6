"""What the service and the trainer ask of a learner. Only the learner knows which kind it is."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from .exploration import Uncertainty
from .networks.layers import Arrays
from .policy import Policy
from .tables.table import Rows
from .transitions import Transition


class Learner(Protocol):
    """The defaults are those of one that serves all it learns, and keeps nothing but its values."""

    # What it minimises, on its latest update.
    loss: float = 0.0
    # How often values have met their bound, and how many updates were left out for that.
    bound_hits: int = 0
    left_out: int = 0
    # How many of the latest transitions `restore` can use.
    replay_size: int = 0
    # Whether `restore` needs all the transitions since the snapshot, which may then be an old one.
    resumes_from_log: bool = False

    def configure(self, learning: Any) -> None: ...

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        """Returns the TD errors' mean size. What does not fit in `seconds` is left to `work`."""

    @property
    def has_work(self) -> bool:
        return False

    def work(self, seconds: float) -> None:
        """Learns more from the transitions that it has had."""
        return

    def forget(self, transitions: Sequence[Transition]) -> None:
        """Takes back, as far as it can, these and whatever else it has from their senders."""
        return

    def uncertainty(self) -> Uncertainty:
        return Uncertainty()

    def candidate(self) -> Policy:
        """All that it has learned so far, in values that it may go on changing."""

    def keepable(self) -> Policy:
        """The candidate, in values that stay as they are."""
        return self.candidate()

    def probes(self) -> bytes:
        """A sample of the states that it has learned from, to keep with a candidate."""
        return b""

    def stay_near(self, proven: Policy | None) -> None:
        """From now on, `servable` chooses nearly as this policy does."""
        return

    def servable(self) -> Policy:
        """As much of the candidate as may be served. Raises ArithmeticError if it has diverged."""
        return self.candidate()

    def changed_rows(self) -> Rows | None:
        """Those updated since this was last asked; None if any value may have been."""
        return None

    def snapshot(self, with_replay: bool = False) -> Arrays:
        """What resuming needs, beside the values."""
        return {}

    def restore(self, snapshot: Arrays, replay: Sequence[Transition] = ()) -> None:
        return

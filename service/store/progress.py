"""The learner's account of a policy, which is committed together with its values."""

import secrets
import time

import msgspec

from ...models.exploration import NewActions, Uncertainty, epsilon_at
from ...models.guard.returns import Returns
from ...models.guard.rule import GuardState
from ...models.guard.trials import Trial
from ...models.hyperparameters import Learning
from ...models.served_settings import Overrides
from ...models.spaces.builds import Earlier
from .activity import Activity
from .entries import Rebuild

_EVENTS = 20
IGNORE_ROLLBACKS = "pass --ignore-rollbacks (over HTTP, ignore_rollbacks)"
_VERSIONS_WITH_RETURNS = 100


class Event(msgspec.Struct, frozen=True):
    time: float
    revision: int
    kind: str
    detail: str


class SetAside(msgspec.Struct):
    """What the screen has kept out, of one sender's transitions."""

    count: int = 0
    why: str = ""
    # The revisions between which the latest of them lie.
    latest: tuple[int, int] = (0, 0)
    # Whether all of them are; and the revision after which that takes back what it had taught.
    whole: bool = False
    since: int = 0
    # Whether an event has named it.
    named: bool = False
    # The revision of the latest rebuild without it.
    undone_at: int = 0

    @property
    def is_open(self) -> bool:
        """Whether it is left for an operator to decide on."""
        if self.whole:
            return self.undone_at <= self.since
        return self.named and self.count > 0 and self.undone_at < self.latest[1]


class Start(msgspec.Struct, frozen=True):
    """A version, and the place in the log from which learning went on from it."""

    version: int
    revision: int
    paused: bool | None = None
    overrides: Overrides = {}

    def kept(self) -> Overrides:
        """The settings that were in force in place of the version's own."""
        return self.overrides if self.paused is None else self.overrides | {"paused": self.paused}


class Progress(msgspec.Struct):
    applied: int = 0
    # Transitions that were consumed without being learned: how many for each reason, and the
    # revisions between which the latest of them lie.
    skipped: dict[str, int] = {}
    last_skip: tuple[int, int, str] | None = None
    # For the senders that were most lately screened out; and those that never are.
    set_aside: dict[str, SetAside] = {}
    trusted: set[str] = set()
    # Between these revisions a change of rewards was held back, so nothing is ever learned there.
    held_back: list[tuple[int, int]] = []
    # The log position after which transitions belong in replay.
    started_at: int = 0
    # The latest rollback, upload or changed file, or the start of a rebuild that ignored them.
    replaced: Start | None = None
    overrides: Overrides = {}
    # `applied` when the ε schedule began, and when the values were last those of a version.
    exploring_from: int = 0
    saved_applied: int = 0
    saved_time: float = msgspec.field(default_factory=time.time)
    # For a learner that resumes from an old snapshot: the revision at which that was taken.
    snapshot_at: int | None = None
    # Stays the same for as long as only some rows of the served values change, or nothing does.
    lineage: int = 0
    uncertainty: Uncertainty = Uncertainty()
    # The spaces that it has grown out of, oldest first, which old builds of the game still use.
    earlier: list[Earlier] = []
    new_actions: NewActions | None = None
    # Whether the values are still improving in spare time.
    busy: bool = False
    episodes: int = 0
    recent_returns: list[float] = []
    # How many returns have come since the values were last those of a version.
    unsaved_episodes: int = 0
    # What each version's own values earned.
    returns_by_version: dict[int, Returns] = {}
    td_error: float | None = None
    activity: Activity = msgspec.field(default_factory=Activity)
    # None for a table from an earlier release, until the learner has loaded it.
    guard: GuardState | None = msgspec.field(default=None, name="standing")
    trial: Trial | None = None
    events: list[Event] = []
    event_counts: dict[str, int] = {}

    @property
    def explored(self) -> int:
        """How far along its ε schedule the policy is, in transitions."""
        return self.applied - self.exploring_from

    def epsilon(self, learning: Learning) -> float:
        """The share of actions on `/step` that explore."""
        if learning.exploration == "uncertainty":
            return self.uncertainty.share
        return epsilon_at(learning, self.explored)

    def begin_lineage(self) -> None:
        self.lineage = secrets.randbits(52)

    def hold_back(self, after: int) -> None:
        self.held_back = [*self.held_back, (after, 2**62)][-_EVENTS:]

    def stop_holding_back(self, revision: int) -> None:
        self.held_back = [(after, min(until, revision)) for after, until in self.held_back]

    def is_held_back(self, position: int) -> bool:
        return any(after < position <= until for after, until in self.held_back)

    def barred(self) -> set[str]:
        return {sender for sender, aside in self.set_aside.items() if aside.whole}

    def skip(self, reason: str, count: int) -> None:
        """A negative count is of transitions that were learned after all."""
        self.skipped[reason] = self.skipped.get(reason, 0) + count
        if self.skipped[reason] <= 0:
            del self.skipped[reason]

    def restart(self, revision: int, table_states: int | None) -> None:
        """What was played up to here says nothing of the values from here on."""
        self.started_at, self.recent_returns = revision, []
        self.stop_holding_back(revision)
        self.activity = Activity(self.activity.points, table_states=table_states)

    def credit(self, version: int, earned: Returns | None) -> None:
        if earned and earned.count:
            self.returns_by_version[version] = earned
            for old in sorted(self.returns_by_version)[1:-_VERSIONS_WITH_RETURNS]:
                del self.returns_by_version[old]

    def note(self, revision: int, kind: str, detail: str) -> None:
        self.events = [*self.events, Event(time.time(), revision, kind, detail)][-_EVENTS:]
        self.event_counts[kind] = self.event_counts.get(kind, 0) + 1

    def rebuild_start(self, command: Rebuild, saved_at: int) -> Start:
        """Where to learn again from. What came before a replacement has been left behind."""
        replaced, version = self.replaced, command.version
        if replaced is None or command.ignore_rollbacks:
            return Start(version, saved_at)
        if replaced.version == version:
            return replaced
        if replaced.revision >= saved_at:
            raise LookupError(
                f"version {replaced.version} has replaced it since: start from that or a later "
                f"one, or {IGNORE_ROLLBACKS}"
            )
        return Start(version, saved_at)

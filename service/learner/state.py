"""Where one policy's learning stands, and the moves between its versions."""

import logging
import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...models.exploration import epsilon_at, place_on_schedule
from ...models.files.packed import pack
from ...models.guard.returns import Returns
from ...models.guard.rule import first_guard_state
from ...models.policy import Policy, TableDescription, as_saved, baseline_of, with_learning
from ...models.served_settings import SCHEDULE, differences, with_overrides
from ...models.transitions import Transition
from ..store import catalogue, log, published, versions
from ..store.database import Store
from ..store.history import senders_at, undone
from ..store.progress import Start
from ..store.signals import PUBLISHED
from .tables import LiveTable

if TYPE_CHECKING:
    from .networks import LiveNetwork

logger = logging.getLogger(__name__)


class LearnerState:
    """Holds only what the store can rebuild: after any error it is dropped and made anew."""

    def __init__(self, store: Store, policy: int, learner: str) -> None:
        self.store, self.policy, self.learner = store, policy, learner
        with store.reading() as connection:
            record = catalogue.get(connection, policy)
            self._name = record.name
            self.sequence, self.revision = record.sequence, record.revision
            self.version, self.progress = record.version, record.progress
            self.live = self.live_from(published.load(connection, record), replaces=False)
            if not isinstance(self.live, LiveTable) and (
                state := published.learner_state(connection, policy)
            ):
                self.live.resume(state, self.consumed(connection, self.live.replay_size))

    def epsilon(self) -> float:
        return epsilon_at(self.live.policy.description.learning, self.progress.explored)

    def note(self, kind: str, detail: str) -> None:
        self.progress.note(self.revision, kind, detail)
        if kind not in ("trial", "dropped"):  # which go on all day
            logger.info("%s: %s", self._name, detail)

    def load(self, version: int) -> Policy:
        with self.store.reading() as connection:
            return versions.load(connection, self.policy, version)

    def save(self, policy: Policy, origin: str, revision: int | None = None) -> int:
        """Keeps the values as a version, with the settings in force. Returns its number."""
        current = with_learning(policy, self.live.policy.description.learning)
        data = pack(as_saved(current, self.progress.explored))
        with self.store.writing() as connection:
            published.check_held(connection, self.policy, self.learner)
            return versions.add(connection, self.policy, data, origin, revision or self.revision)

    def save_served(self, origin: str, revision: int | None = None) -> None:
        self.become(self.save(self.live.policy, origin, revision))

    def become(self, version: int) -> None:
        """The served values are now exactly this version's."""
        self.version = version
        self.progress.saved_applied, self.progress.saved_time = self.progress.applied, time.time()

    def keep_what_was_learned(self) -> None:
        if self.progress.applied > self.progress.saved_applied:
            # The returns go with it, so that the version it grew from is not blamed for them.
            earned = self.progress.returns_by_version.pop(self.version, Returns())
            self.save_served("learned", self.revision - 1)
            if earned.count:
                self.progress.returns_by_version[self.version] = earned

    def start_from(
        self, version: int, why: str, earned: Returns | None = None, *, same_settings: bool = False
    ) -> None:
        """Leaves behind all that came before: replay, target network, optimiser and any trial."""
        progress, learning = self.progress, self.live.policy.description.learning
        with self.store.reading() as connection:
            policy = versions.load(connection, self.policy, version)
            origin = versions.about(connection, self.policy, version).origin
        if same_settings:
            policy = with_learning(policy, learning)
        else:
            policy = with_overrides(policy, progress.overrides | {"paused": learning.paused})
            ceiling = self.epsilon() if progress.overrides.keys() & SCHEDULE else 1
            explored = place_on_schedule(policy.description.learning, ceiling)
            progress.exploring_from = progress.applied - explored
        if progress.standing is not None:
            baseline = earned or baseline_of(policy.description)
            progress.standing = first_guard_state(version, origin, baseline, why, progress.applied)
            progress.standing.began = time.time()
        self.cut_trial_short()
        progress.started_at, progress.recent_returns = self.revision, []
        progress.activity.largest_reward = (0.0, "")
        self.live = self.live_from(policy, replaces=True)
        self.become(version)

    def cut_trial_short(self) -> None:
        trial, self.progress.trial = self.progress.trial, None
        if trial and trial.patient:  # an upload's, whose verdict someone is waiting for
            self.note("dropped", f"the trial of version {trial.version} was cut short")

    def replace_with(
        self, version: int, kind: str, why: str, earned: Returns | None = None
    ) -> None:
        """As `start_from`, for a version that does not follow from the log before it."""
        old, overrides = self.live.policy.description.learning, self.progress.overrides
        self.start_from(version, why, earned)
        new = self.live.policy.description.learning
        self.progress.replaced = Start(version, self.revision, new.paused, overrides)
        brought = [
            f"; {name} is now {value}"
            for name, value in differences(old, new).items()
            if name not in SCHEDULE
        ]
        self.note(kind, f"version {version} is served: {why}{''.join(brought)}")

    def live_from(self, policy: Policy, replaces: bool) -> "LiveTable | LiveNetwork":
        if isinstance(policy.description, TableDescription):
            return LiveTable(policy, replaces)
        from .networks import LiveNetwork

        standing, always = self.progress.standing, policy.description.learning.publish == "always"
        if standing is None or standing.proven is None or standing.everything or always:
            return LiveNetwork(policy, None)
        return LiveNetwork(policy, self.load(standing.proven))

    def consumed(self, connection: Connection, count: int) -> list[Transition]:
        """About the last `count` transitions that were learned from."""
        after = max(self.progress.started_at, self.revision - count)
        transitions: list[Transition] = []
        spans = undone(connection, self.policy, after, self.revision)
        while entries := log.read(connection, self.policy, after, until=self.revision):
            for entry in entries:
                transitions += entry.transitions(senders_at(spans, entry.position))
            after = entries[-1].position
        return transitions

    def publish(self) -> None:
        self.sequence += 1
        description, values = self.live.policy.description, self.live.publish()
        publication = published.Publication(
            self.sequence, self.revision, self.version, description, self.progress, values
        )
        with self.store.writing() as connection:
            published.publish(connection, self.policy, self.learner, publication)
        self.store.signals.send(PUBLISHED)

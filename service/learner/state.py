"""Where one policy's learning stands: its learner, what is served, and its place in the log."""

import logging
import time

import msgspec
import safetensors.numpy
from sqlalchemy import Connection

from ...models.exploration import epsilon_at
from ...models.files.packed import pack
from ...models.guard.returns import Returns
from ...models.hyperparameters import Learning
from ...models.learner import Learner
from ...models.policy import Policy, as_saved, with_learning
from ...models.transitions import Transition
from ..store import catalogue, log, published, versions
from ..store.database import Store
from ..store.history import senders_at, undone
from ..store.signals import PUBLISHED
from .choice import learner_for

logger = logging.getLogger(__name__)

# What a publication counts for, at least, towards the next snapshot.
_ROW_OVERHEAD_BYTES = 500


class LearnerState:
    """Holds only what the store can rebuild: after any error it is dropped and made anew."""

    def __init__(self, store: Store, policy: int, lease: str) -> None:
        self.store, self.policy, self.lease = store, policy, lease
        with store.reading() as connection:
            record = catalogue.get(connection, policy)
            self._name = record.name
            self.sequence, self.revision = record.sequence, record.revision
            self.version, self.progress = record.version, record.progress
            self.served = published.load(connection, record)
            self.learner = learner_for(self.served)
            if saved := published.learner_state(connection, policy):
                replay = self.consumed(connection, self.learner.replay_size)
                self.learner.restore(safetensors.numpy.load(saved), replay)
        # Whether what is served follows from what was last published, and by how many bytes.
        self._follows, self._bytes_since_snapshot = True, 0

    @property
    def learning(self) -> Learning:
        return self.served.description.learning

    def epsilon(self) -> float:
        return epsilon_at(self.learning, self.progress.explored)

    def configure(self, learning: Learning) -> None:
        self.served = with_learning(self.served, learning)
        self.learner.configure(learning)

    def note(self, kind: str, detail: str) -> None:
        self.progress.note(self.revision, kind, detail)
        if kind not in ("trial", "dropped"):  # which go on all day
            logger.info("%s: %s", self._name, detail)

    def load(self, version: int) -> Policy:
        with self.store.reading() as connection:
            return versions.load(connection, self.policy, version)

    def origin(self, version: int) -> str:
        with self.store.reading() as connection:
            return versions.about(connection, self.policy, version).origin

    def save(self, policy: Policy, origin: str, revision: int | None = None) -> int:
        """Keeps the values as a version, with the settings in force. Returns its number."""
        data = pack(as_saved(with_learning(policy, self.learning), self.progress.explored))
        with self.store.writing() as connection:
            published.check_held(connection, self.policy, self.lease)
            return versions.add(connection, self.policy, data, origin, revision or self.revision)

    def save_served(self, origin: str, revision: int | None = None) -> None:
        self.become(self.save(self.served, origin, revision))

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

    def restart(self, version: int, policy: Policy, learner: Learner | None = None) -> None:
        """Leaves behind all that came before, unless a learner that has got this far is given."""
        self.served, self.learner = policy, learner or learner_for(policy)
        self.learner.configure(self.learning)
        self.progress.restart(self.revision)
        self._follows = False
        self.become(version)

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
        description, values = self.served.description, self._values()
        publication = published.Publication(
            self.sequence, self.revision, self.version, description, self.progress, values
        )
        with self.store.writing() as connection:
            published.publish(connection, self.policy, self.lease, publication)
        self.store.signals.send(PUBLISHED)

    def _values(self) -> published.Values:
        """Only the changed rows, where there are such and workers can go by them."""
        changed, rows = self.learner.changed_rows(), None
        if changed is not None and self._follows:
            rows = msgspec.msgpack.encode(changed)
            self._bytes_since_snapshot += len(rows) + _ROW_OVERHEAD_BYTES
            # A snapshot is due when the changes outweigh it, so writing costs twice them at most.
            row_bytes = 16 + 9 * self.served.description.actions.count
            if self._bytes_since_snapshot < 2**20 + (self.served.state_count or 0) * row_bytes:
                return published.Values(rows)
        self._follows, self._bytes_since_snapshot = True, 0
        snapshot = self.learner.snapshot()
        whole = pack(Policy(self.served.description, self.served.values))
        return published.Values(rows, whole, safetensors.numpy.save(snapshot) if snapshot else b"")

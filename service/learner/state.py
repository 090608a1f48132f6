"""Where one policy's learning stands: its learner, what is served, and its place in the log."""

import logging
import time
from functools import partial

import msgspec
import safetensors.numpy
from sqlalchemy import Connection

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
from .choice import learner_for, reconfigured

logger = logging.getLogger(__name__)

# How long one policy's learning may keep the others waiting.
TURN_SECONDS = 0.05
# What a publication counts for, at least, towards the next snapshot.
_ROW_OVERHEAD_BYTES = 500
# What a transition does, if resuming would have to count it again.
_TRANSITION_BYTES = 16


class LearnerState:
    """Holds only what the store can rebuild: after any error it is dropped and made anew."""

    def __init__(self, store: Store, policy: int, lease: str) -> None:
        self.store, self.policy, self.lease = store, policy, lease
        with store.reading() as connection:
            record = catalogue.get(connection, policy)
            self._name = record.name
            self.sequence, self.revision = record.sequence, record.revision
            self.version, self.progress = record.version, record.progress
            self.served = published.load(connection, record, partial(self._resume, connection))
        # Whether what is served follows from what was last published, and by how many bytes.
        self._follows, self._bytes_since_snapshot = True, 0

    def _resume(self, connection: Connection, policy: Policy) -> None:
        self.learner = learner_for(policy)
        if saved := published.learner_state(connection, self.policy):
            after = self.progress.snapshot_at or self.latest(self.learner.replay_size)
            self.learner.restore(safetensors.numpy.load(saved), self.consumed(connection, after))

    @property
    def learning(self) -> Learning:
        return self.served.description.learning

    def epsilon(self) -> float:
        return self.progress.epsilon(self.learning)

    def configure(self, learning: Learning) -> None:
        self.served = with_learning(self.served, learning)
        old, self.learner = self.learner, reconfigured(self.learner, learning)
        self._follows = self._follows and self.learner is old

    def passed_over(self, after: int) -> None:
        """What the log has since that revision was not learned, and must not be on resuming."""
        if self.progress.snapshot_at == after:
            self.progress.snapshot_at = self.revision
        elif self.learner.resumes_from_log:
            self._follows = False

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
        self.served = policy
        self.learner = reconfigured(learner or learner_for(policy), self.learning)
        self.progress.restart(self.revision)
        self._follows = False
        self.become(version)

    def latest(self, count: int) -> int:
        """The revision after which about the last `count` transitions were learned from."""
        return max(self.progress.started_at, self.revision - count)

    def consumed(self, connection: Connection, after: int) -> list[Transition]:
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
        changed, rows, progress = self.learner.changed_rows(), None, self.progress
        if changed is not None and self._follows:
            ranks = self.served.ranks
            ranked = {key: ranks[key] for key in changed} if self.learner.resumes_from_log else None
            rows = msgspec.msgpack.encode((changed, ranked) if ranked else changed)
            self._bytes_since_snapshot += len(rows) + _ROW_OVERHEAD_BYTES
            if not self._snapshot_is_due():
                return published.Values(rows)
        self._follows, self._bytes_since_snapshot = True, 0
        progress.snapshot_at = self.revision if self.learner.resumes_from_log else None
        snapshot = self.learner.snapshot()
        whole = pack(Policy(self.served.description, self.served.values), with_ranks=True)
        return published.Values(rows, whole, safetensors.numpy.save(snapshot) if snapshot else b"")

    def _snapshot_is_due(self) -> bool:
        """Once the changes outweigh it, so that writing costs twice them at most."""
        changes = self._bytes_since_snapshot
        size = (self.served.state_count or 0) * (16 + 9 * self.served.description.actions.count)
        if self.learner.resumes_from_log:
            if self.progress.snapshot_at is None:
                return True
            changes += _TRANSITION_BYTES * (self.revision - self.progress.snapshot_at)
            size *= 2
        return changes > 2**20 + size

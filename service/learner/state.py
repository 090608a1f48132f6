"""Where one policy's learning stands: its learner, what is served, and its place in the log."""

import logging
import time
from collections.abc import Container, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
import safetensors.numpy
from sqlalchemy import Connection

from ...models.exploration import NewActions
from ...models.files.packed import pack, unpack
from ...models.growth import grown
from ...models.guard.returns import Returns
from ...models.hyperparameters import Learning
from ...models.learner import Learner
from ...models.policy import Description, Policy, as_saved, with_description, with_learning
from ...models.spaces.builds import Builds, Earlier
from ...models.spaces.growth import Spaces
from ...models.transitions import Transition
from ..store import catalogue, log, published, versions
from ..store.activity import LATEST_EPISODES
from ..store.database import Store
from ..store.history import senders_at, undone
from ..store.signals import PUBLISHED
from .choice import learner_for, reconfigured
from .screening import screen_for, screened

logger = logging.getLogger(__name__)

# How long one policy's learning may keep the others waiting.
TURN_SECONDS = 0.05
# What a publication counts for, at least, towards the next snapshot.
_ROW_OVERHEAD_BYTES = 500
# What a transition does, if resuming would have to count it again.
_TRANSITION_BYTES = 16
# How far back the log is read for who is playing, and for episodes that are under way.
_LATELY, _LATELY_BYTES = 20_000, 2**25
_BATCH = 500
# How often each new action is tried on purpose.
_TRIES, _MOST_TRIES = 300, 30_000
_CANDIDATE = "candidate"


class LearnerState:
    """Holds only what the store can rebuild: after any error it is dropped and made anew."""

    def __init__(self, store: Store, policy: int, lease: str) -> None:
        self.store, self.policy, self.lease = store, policy, lease
        with store.reading() as connection:
            record = catalogue.get(connection, policy)
            self._name = record.name
            self.sequence, self.revision = record.sequence, record.revision
            self.version, self.progress = record.version, record.progress
            self.builds = record.builds()
            self.screen = screen_for(record.description, self.builds, self.progress)
            # Whether a version is served as it is.
            self.serves_proven = False
            self.served = published.load(connection, record, partial(self._resume, connection))
        # Whether what is served follows from what was last published, and by how many bytes.
        self._follows, self._bytes_since_snapshot = True, 0
        # A table's settings, or a network. At first neither, since the store may be a restored one.
        self._published: object = None

    def _resume(self, connection: Connection, policy: Policy) -> None:
        description, progress = policy.description, self.progress
        data = published.learner_state(connection, self.policy)
        saved = safetensors.numpy.load(data) if data else {}
        self.serves_proven = _CANDIDATE in saved
        if self.serves_proven:
            policy = with_description(unpack(saved[_CANDIDATE].tobytes(), True), description)
        self.learner = learner_for(policy)
        after = progress.snapshot_at or self.latest(self.learner.replay_size)
        # The screen keeps nothing in the store, and learns the senders again from the log.
        for transitions, logged in self._batches(connection, self.lately(description), after):
            screened(self.screen, description.learning, progress, transitions, logged)
        replay = [
            step
            for transitions, logged in self._batches(connection, after, self.revision)
            for step in screened(
                self.screen, description.learning, progress, transitions, logged
            ).admitted
        ]
        if saved:
            barred = self.screen.barred | progress.barred()
            self.learner.restore(saved, [step for step in replay if step.sender not in barred])

    @property
    def learning(self) -> Learning:
        return self.served.description.learning

    @property
    def apart(self) -> bool:
        """Whether the learner's table is another one than is served."""
        return self.serves_proven and self.served.description.tabular

    def epsilon(self) -> float:
        return self.progress.epsilon(self.learning)

    def configure(self, learning: Learning) -> None:
        self.served = with_learning(self.served, learning)
        old, self.learner = self.learner, reconfigured(self.learner, learning)
        self._follows = self._follows and self.learner is old and not self.apart

    def serve(self, proven: Policy | None) -> None:
        """That version as it is or, with None, as much as the learner gives."""
        was_apart = self.apart
        self.served = Policy(self.served.description, (proven or self.learner.servable()).values)
        self.serves_proven = proven is not None
        self._follows = self._follows and not (was_apart or self.apart)

    def forget(self, transitions: Sequence[Transition]) -> None:
        self.learner.forget(transitions)
        self.needs_snapshot()

    def needs_snapshot(self) -> None:
        """The learner has changed in a way that the log since the last one would not repeat."""
        self._follows = False

    @property
    def _resumes_from_log(self) -> bool:
        return self.learner.resumes_from_log or self.apart

    def passed_over(self, after: int) -> None:
        """What the log has since that revision was not learned, and must not be on resuming."""
        if self.progress.snapshot_at == after:
            self.progress.snapshot_at = self.revision
        elif self._resumes_from_log:
            self._follows = False

    def note(self, kind: str, detail: str) -> None:
        self.progress.note(self.revision, kind, detail)
        if kind not in ("trial", "dropped"):  # which go on all day
            logger.info("%s: %s", self._name, detail)

    def load(self, version: int, spaces: Spaces | None = None) -> Policy:
        """By default in the spaces that the policy has now."""
        with self.store.reading() as connection:
            return grown(versions.load(connection, self.policy, version), spaces or self.builds.now)

    def grow(self, spaces: Spaces) -> None:
        """The learner starts anew from its values. It is of no further use until it is resumed."""
        before, progress = self.builds.now, self.progress
        if progress.trial:
            self.load(progress.trial.version, spaces)  # if that cannot grow, nothing may
        candidate = grown(self.learner.keepable(), spaces)
        served = grown(self.served, spaces)
        self.learner = learner_for(candidate)
        self.served = candidate if served.description.tabular and not self.apart else served
        progress.earlier = [*progress.earlier, Earlier(before, self.revision)]
        self.builds, self._follows = Builds(spaces, progress.earlier), False
        if added := spaces.actions.count - before.actions.count:
            untried = progress.new_actions or NewActions(before.actions.count, 0)
            tries = added * min(max(_TRIES, 3 * (served.state_count or 0)), _MOST_TRIES)
            progress.new_actions = NewActions(untried.first, untried.tries_left + tries)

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
        progress, version = self.progress, self.save(self.served, origin, revision)
        if self.serves_proven or progress.applied == progress.saved_applied:
            progress.credit(version, progress.returns_by_version.get(self.version))
        elif count := min(progress.unsaved_episodes, LATEST_EPISODES):
            # Values that keep moving are known only by the episodes that were played last.
            progress.credit(version, Returns.of(progress.recent_returns[-count:]))
        self.become(version)

    def become(self, version: int) -> None:
        """The served values are now exactly this version's."""
        self.version, self.progress.unsaved_episodes = version, 0
        self.progress.saved_applied, self.progress.saved_time = self.progress.applied, time.time()

    def keep_what_was_learned(self, revision: int) -> None:
        """As of that revision."""
        if self.progress.applied <= self.progress.saved_applied:
            return
        if self.serves_proven:
            self.become(self.save(self.learner.candidate(), "learned", revision))
        else:
            self.save_served("learned", revision)

    def restart(self, version: int, policy: Policy, learner: Learner | None = None) -> None:
        """Leaves behind all that came before, unless a learner that has got this far is given."""
        self.served, self.serves_proven = policy, False
        self.learner = reconfigured(learner or learner_for(policy), self.learning)
        self.progress.restart(self.revision, policy.state_count)
        self._follows = False
        self.become(version)

    def latest(self, count: int) -> int:
        """The revision after which about the last `count` transitions were learned from."""
        return max(self.progress.started_at, self.revision - count)

    def lately(self, description: Description) -> int:
        each = getattr(description.states, "bytes_each", 1)
        return self.revision - min(_LATELY, _LATELY_BYTES // each)

    def consumed(self, after: int, until: int, senders: Container[str] = ()) -> list[Transition]:
        """All transitions between those revisions, or only those of some senders."""
        with self.store.reading() as connection:
            batches = self._batches(connection, after, until)
            return [t for batch, _ in batches for t in batch if not senders or t.sender in senders]

    def _batches(
        self, connection: Connection, after: int, until: int
    ) -> Iterator[tuple[list[Transition], float]]:
        """Each with the time at which it was logged."""
        spans, batch = undone(connection, self.policy, after, self.revision), list[Transition]()
        while entries := log.read(connection, self.policy, after, until):
            for entry in entries:
                if not self.progress.is_held_back(entry.position):
                    batch += entry.transitions(senders_at(spans, entry.position))
                if len(batch) >= _BATCH or entry is entries[-1]:
                    yield self.builds.widen(batch), entry.time
                    batch = []
            after = entries[-1].position

    def publish(self) -> None:
        self.sequence += 1
        tabular = self.served.description.tabular
        current = self.learning if tabular else self.served.values
        if current is not self._published or (tabular and not self._follows):
            self.progress.begin_lineage()
        self._published = current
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
            changed, ranks = {} if self.apart else changed, self.served.ranks
            ranked = {key: ranks[key] for key in changed} if self.learner.resumes_from_log else None
            rows = msgspec.msgpack.encode((changed, ranked) if ranked else changed)
            self._bytes_since_snapshot += len(rows) + _ROW_OVERHEAD_BYTES
            if not self._snapshot_is_due():
                return published.Values(rows)
        self._follows, self._bytes_since_snapshot = True, 0
        progress.snapshot_at = self.revision if self._resumes_from_log else None
        snapshot = self.learner.snapshot()
        if self.apart:
            snapshot[_CANDIDATE] = np.frombuffer(pack(self.learner.candidate(), True), np.uint8)
        whole = pack(Policy(self.served.description, self.served.values), with_ranks=True)
        return published.Values(rows, whole, safetensors.numpy.save(snapshot) if snapshot else b"")

    def _snapshot_is_due(self) -> bool:
        """Once the changes outweigh it, so that writing costs twice them at most."""
        changes = self._bytes_since_snapshot
        size = (self.served.state_count or 0) * (16 + 9 * self.served.description.actions.count)
        if self._resumes_from_log:
            if self.progress.snapshot_at is None:
                return True
            changes += _TRANSITION_BYTES * (self.revision - self.progress.snapshot_at)
            size *= 2
        return changes > 2**20 + size

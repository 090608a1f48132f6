"""Learning one policy: consume the next part of its log, then commit values and position."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection

from ...models.episodes import Episodes
from ...models.files.packed import pack
from ...models.policy import Policy, TableDescription
from ...models.transitions import Transition
from ..store import catalogue, log, published, versions
from ..store.database import Store
from ..store.entries import Entry, Serve
from ..store.signals import PUBLISHED
from .tables import LiveTable

if TYPE_CHECKING:
    from .networks import LiveNetwork

_BYTES_PER_TURN = 2**19
_RECENT_EPISODES = 100


class Job:
    """Holds only what the store can rebuild: after any error it is dropped and made anew."""

    def __init__(self, store: Store, policy: int, learner: str) -> None:
        self._store, self._policy, self._learner = store, policy, learner
        self._episodes = Episodes()
        with store.reading() as connection:
            record = catalogue.get(connection, policy)
            self.sequence, self.revision = record.sequence, record.revision
            self._version, self._progress = record.version, record.progress
            self._live = self._resume(connection, published.load(connection, record))

    def take_turn(self) -> None:
        with self._store.reading() as connection:
            entries = log.read(connection, self._policy, self.revision, _BYTES_PER_TURN)
        if not entries:
            return
        outgoing = None
        if isinstance(command := entries[0].content, Serve):
            outgoing = self._serve(command.version, entries[0].position)
        else:
            self._learn(entries)
        self.sequence += 1
        publication = published.Publication(
            self.sequence,
            self.revision,
            self._version,
            self._live.policy.description,
            self._progress,
            self._live.publish(),
        )
        with self._store.writing() as connection:
            published.publish(connection, self._policy, self._learner, publication)
            if outgoing is not None:
                versions.add(connection, self._policy, outgoing, "learned", self.revision - 1)
        self._store.signals.send(PUBLISHED)

    def _learn(self, entries: list[Entry]) -> None:
        """Consumes the entries up to the first command."""
        transitions: list[Transition] = []
        for entry in entries:
            if not isinstance(entry.content, list):
                break
            transitions += _transitions(entry)
            self.revision = entry.position
        progress = self._progress
        progress.td_error = self._live.learn(transitions)
        progress.applied += len(transitions)
        returns = self._episodes.add(transitions)
        progress.episodes += len(returns)
        progress.recent_returns = (progress.recent_returns + returns)[-_RECENT_EPISODES:]

    def _serve(self, version: int, position: int) -> bytes | None:
        """Starts over from a version. Returns what had been learned, if anything, to be kept."""
        applied = self._progress.applied
        outgoing = pack(self._live.policy) if applied > self._progress.applied_at_start else None
        with self._store.reading() as connection:
            policy = versions.load(connection, self._policy, version)
        if isinstance(policy.description, TableDescription):
            self._live = LiveTable(policy, replaces=True)
        else:
            self._live = _live_network(policy)
        self._version, self.revision = version, position
        self._progress = catalogue.Progress(applied, position, applied, self._progress.episodes)
        return outgoing

    def _resume(self, connection: Connection, served: Policy) -> "LiveTable | LiveNetwork":
        if isinstance(served.description, TableDescription):
            return LiveTable(served, replaces=False)
        live = _live_network(versions.load(connection, self._policy, self._version))
        if state := published.learner_state(connection, self._policy):
            live.resume(served, state, self._consumed(connection, live.replay_size))
        return live

    def _consumed(self, connection: Connection, count: int) -> list[Transition]:
        """About the last `count` transitions that were learned from."""
        after = max(self._progress.started_at, self.revision - count)
        transitions: list[Transition] = []
        while after < self.revision:
            for entry in log.read(connection, self._policy, after, _BYTES_PER_TURN):
                after = entry.position
                if after <= self.revision:
                    transitions += _transitions(entry)
        return transitions


def _transitions(entry: Entry) -> list[Transition]:
    messages = entry.content if isinstance(entry.content, list) else []
    return [transition for message in messages for transition in message.transitions]


def _live_network(version: Policy) -> "LiveNetwork":
    from .networks import LiveNetwork

    return LiveNetwork(version)

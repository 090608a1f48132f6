"""Learning a table live: every update is served, and only changed rows are published."""

from collections.abc import Sequence

import msgspec

from ...models.files.packed import pack
from ...models.policy import Policy, TableDescription
from ...models.served_settings import table_bound
from ...models.tables.table import Table, TableLearner
from ...models.transitions import Transition
from ..store.published import Values

# What a publication counts for, at least, towards the next snapshot.
_ROW_OVERHEAD_BYTES = 500


class LiveTable:
    def __init__(self, policy: Policy, replaces: bool) -> None:
        """`replaces`: these values do not follow from the ones last published."""
        assert isinstance(policy.values, Table) and isinstance(policy.description, TableDescription)
        self._learner = TableLearner(policy.values, policy.description.learning)
        self.configure(policy)
        self._replaces = replaces
        self._bytes_since_snapshot = 0

    def configure(self, policy: Policy) -> None:
        """`policy` has the same rows, under other settings."""
        assert isinstance(policy.values, Table) and isinstance(policy.description, TableDescription)
        self.policy = policy
        self._learner.table, self._learner.learning = policy.values, policy.description.learning
        self._learner.bound = table_bound(policy.description)

    def learn(self, transitions: Sequence[Transition], _seconds: float) -> float:
        return self._learner.learn(transitions)

    def left_out(self) -> int:
        """How many updates would have passed the bound, since this was last asked."""
        count, self._learner.left_out = self._learner.left_out, 0
        return count

    def publish(self) -> Values:
        changed, self._learner.changed = self._learner.changed, {}
        if self._replaces:
            self._replaces = False
            return Values(snapshot=pack(self.policy))
        rows = msgspec.msgpack.encode(changed)
        self._bytes_since_snapshot += len(rows) + _ROW_OVERHEAD_BYTES
        # A snapshot is due when the changes outweigh it, so that writing costs twice them at most.
        table = self._learner.table
        if self._bytes_since_snapshot < 2**20 + len(table.rows) * (16 + 9 * len(table.initial)):
            return Values(rows)
        self._bytes_since_snapshot = 0
        return Values(rows, snapshot=pack(self.policy))

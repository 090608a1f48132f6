"""What the ways of learning a table have in common."""

from typing import cast

from ..hyperparameters import TableLearning
from ..learner import Learner
from ..policy import Policy, copied_rows, with_learning, with_rows
from ..served_settings import table_bound
from .table import Rows, Table


class TableLearner(Learner):
    """What every learner of a table shares: it changes the rows in place, and notes which."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._changed: Rows = {}
        self.configure(cast(TableLearning, policy.description.learning))

    def configure(self, learning: TableLearning) -> None:
        self._policy = with_learning(self._policy, learning)
        self.table, self.learning = cast(Table, self._policy.values), learning
        self.bound = table_bound(learning, self._policy.description.training)

    def candidate(self) -> Policy:
        return self._policy

    def keepable(self) -> Policy:
        return with_rows(self._policy, copied_rows(self._policy))

    def changed_rows(self) -> Rows:
        changed, self._changed = self._changed, {}
        return changed

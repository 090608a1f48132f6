"""Playing as a log's players did, in a form that can go on learning from rewards when served."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from ..models.hyperparameters import Learning, TableLearning
from ..models.policy import Policy, TableDescription, copied_rows, table_policy
from ..models.served_settings import live_settings
from ..models.transitions import Transition

Settings = TypeVar("Settings", bound=Learning)

# Stands for "never played". A live learner replaces it with the first value that it learns.
_UNPLAYED = -1e9
# The most by which a recorded action leads a blank one: too little to pass for a reward.
_LEAD = 1e-6


def imitate_table(
    transitions: Sequence[Transition], description: TableDescription, start: Policy | None
) -> Policy:
    """Each state's actions are ranked by how often they were played there."""
    rows, blank = copied_rows(start), description.table({})
    played: dict[str, Counter[int]] = defaultdict(Counter)
    keys = blank.keys([step.state for step in transitions])
    for key, step in zip(keys, transitions, strict=True):
        played[key][step.action] += 1
    filler = _UNPLAYED if description.filler is None else description.filler
    for key, counts in played.items():
        top = max(rows.get(key, blank.initial))
        lead = _LEAD * max(abs(top), 1) / counts.total()
        row = rows.setdefault(key, [filler] * description.actions.count)
        for action, count in counts.items():
            row[action] = top + lead * count
    return table_policy(replace(description, filler=filler), rows)


def live_imitation(learning: Settings) -> Settings:
    """No reward has been seen, so none is out of range, and a table has all its values to learn."""
    live = live_settings(learning, 0)
    if isinstance(learning, TableLearning):
        return replace(live, alpha=learning.alpha)
    return live

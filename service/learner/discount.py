"""Which served tables have their γ checked against their play."""

from typing import cast

from ...models.guard.rule import FROM_FILES
from ...models.policy import read_note
from ...models.tables.discount import DiscountFit
from ...models.tables.table import Table
from .state import LearnerState


def discount_fit(state: LearnerState) -> DiscountFit | None:
    """For another program's table, unless its γ has been set since it was read."""
    description = state.served.description
    is_foreign = description.tabular and read_note(description)
    if not (is_foreign and state.origin(state.version) in FROM_FILES):
        return None
    read, gamma = state.load(state.version), description.learning.gamma
    is_as_read = read.description.learning.gamma == gamma
    return DiscountFit(cast(Table, read.values), gamma) if is_as_read else None

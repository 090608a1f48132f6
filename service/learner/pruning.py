"""Applying retention now and then, beside the learning."""

import time
from contextlib import suppress

from ..settings import Settings
from ..store import retention
from ..store.database import Store
from ..store.log import Gone

PRUNE_SECONDS = 10.0


def prune(store: Store, settings: Settings) -> None:
    """In short transactions, with pauses that let appends through."""
    limits = retention.Retention(
        settings.keep_days, settings.keep_gb * 1e9, settings.keep_ids_hours
    )
    with store.reading() as connection:
        excesses = retention.log_excess(connection, limits)
    for policy, excess in excesses.items():
        freed: int | None = 0
        with suppress(Gone):
            while freed is not None:
                excess -= freed
                with store.writing(alone=True) as connection:
                    freed = retention.prune_log(connection, policy, excess, limits)
                    retention.prune_versions(connection, policy)
                time.sleep(0.002)
    more = True
    while more:
        with store.writing(alone=True) as connection:
            more = retention.prune_ids(connection, limits)
        time.sleep(0.002)

"""The learner as a process of its own."""

import contextlib
import gc
import logging
import signal
import sys
import threading

from ...models.errors import Invalid
from ..scheduling import schedule_as_learner
from ..settings import Settings
from ..store.database import Store
from .chores import PRUNE_SECONDS, prune, repeating
from .file_watcher import Watcher
from .loop import LearnerLoop

logger = logging.getLogger(__name__)


def run_learner(settings: Settings, watcher: Watcher) -> None:
    """Learns until SIGTERM, at a priority below that of the workers."""
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    schedule_as_learner()
    # A chore's thread holds up every worker's writes for as long as it waits for the interpreter.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000)
    if (store := _await_store(settings, stop)) is None:
        return
    with (
        contextlib.closing(store),
        repeating("pruning", PRUNE_SECONDS, lambda: prune(store, settings)),
        repeating("ending stalled writes", 0.5, store.end_stalled_writes),
        repeating("watching the files", 0.5, lambda: watcher.load_changed(store)),
    ):
        LearnerLoop(store, stop).run()


def _await_store(settings: Settings, stop: threading.Event) -> Store | None:
    """A service's learner waits for the store that the service had. One run alone says why not."""
    while not stop.is_set():
        try:
            return Store(settings.store, scratch=settings.scratch)
        except Invalid as error:
            if settings.scratch is None:
                raise
            logger.error("the learner is waiting for the store: %s", error)
        stop.wait(1)
    return None

"""Work that is repeated on a thread of its own, apart from the turns of learning."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..store.database import Unavailable

logger = logging.getLogger(__name__)


@contextmanager
def repeating(name: str, seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            try:
                chore()
            except Exception as error:
                logger.error(
                    "%s failed: %s", name, error, exc_info=not isinstance(error, Unavailable)
                )
            done.wait(seconds)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(0.5)

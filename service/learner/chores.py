"""Work that is repeated on a thread of its own, apart from the turns of learning."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..store.errors import Unavailable

logger = logging.getLogger(__name__)


@contextmanager
def repeating(name: str, seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        reported = None
        while not done.is_set():
            try:
                chore()
                reported = None
            except Exception as error:
                if str(error) != reported:
                    known = isinstance(error, Unavailable)
                    logger.error("%s failed: %s", name, error, exc_info=not known)
                reported = str(error)
            done.wait(seconds)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(0.5)

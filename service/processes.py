"""The service's processes: starting and stopping one, and where its messages go."""

import contextlib
import logging
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from ..models.networks import local_modules
from .settings import Settings

# Windows has no SIGHUP.
STOP_SIGNALS = [one for one in signal.Signals if one.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def ignore_stop_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class Child:
    """`target` must end on SIGTERM. Windows cannot send one, so the child raises it itself."""

    def __init__(
        self, name: str, method: str, target: Callable[..., None], settings: Settings, *args: Any
    ) -> None:
        self.name = name
        self._context: Any = multiprocessing.get_context(method)
        self._target, self._args = target, (settings, *args)

    def start(self) -> None:
        told, self._tell = self._context.Pipe(duplex=False)
        arguments = (told, self._target, self._args)
        self.process = self._context.Process(target=_run, args=arguments, name=self.name)
        self.process.start()
        self.started = time.monotonic()
        told.close()

    def stop(self, seconds: float) -> None:
        with contextlib.suppress(OSError):  # it has ended already
            self._tell.send_bytes(b"")
        self.process.join(seconds)
        if self.process.is_alive():
            self.process.kill()
            self.process.join()


def _run(told: Connection, target: Callable[..., None], args: tuple[Any, ...]) -> None:
    # A terminal signals every process, but the parent decides the order of stopping.
    ignore_stop_signals()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    set_up_logging(args[0])
    local_modules.trust(args[0].paths)
    threading.Thread(target=_end_when, args=(told,), daemon=True).start()
    target(*args)


def _end_when(told: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([told, parent.sentinel])
    signal.raise_signal(signal.SIGTERM)


def set_up_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json" or settings.log_requests:
        handler.setFormatter(_structured(settings.log_format))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%X"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("qloop").setLevel(logging.INFO)


def _structured(log_format: str) -> logging.Formatter:
    from structlog import dev, processors, stdlib

    stamps: list[Any] = [stdlib.add_log_level, stdlib.ExtraAdder(), processors.TimeStamper("iso")]
    plain = dev.ConsoleRenderer(colors=False)
    renderer = processors.JSONRenderer() if log_format == "json" else plain
    return stdlib.ProcessorFormatter(
        renderer, foreign_pre_chain=[*stamps, processors.format_exc_info]
    )

"""gunicorn, which starts the workers and replaces any that die."""

import contextlib
import logging
import os
import resource
import signal
import socket
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from uvicorn_worker import UvicornWorker

from ..settings import Settings
from .asgi import Front
from .connection import GRACE_SECONDS
from .fast_path import UVICORN_OPTIONS


class FrontWorker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS = UVICORN_OPTIONS | {"timeout_notify": 0}

    def run(self) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        self.wsgi.open(self._report)
        super().run()

    async def callback_notify(self) -> None:
        self._report()

    def _report(self) -> None:
        self.notify()
        if os.getppid() != self.ppid:
            signal.raise_signal(signal.SIGTERM)  # gunicorn's master is dead


class _Master(Arbiter):  # type: ignore[misc]
    def handle_int(self) -> None:
        """Ctrl-C finishes the requests in hand, as SIGTERM does."""
        self.handle_term()

    def handle_hup(self) -> None:
        """No reload: the terminal has closed, and the supervisor decides what follows."""


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, options: dict[str, Any]) -> None:
        self._settings, self._options = settings, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Front:
        return Front(self._settings)


def run_workers(settings: Settings, listeners: list[socket.socket]) -> None:
    # Each open stream is a file, and the usual soft limit is 1,024 or fewer.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = 2**16 if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    options = {
        "bind": [f"fd://{listener.detach()}" for listener in listeners],
        "workers": settings.workers,
        "worker_class": f"{__name__}.{FrontWorker.__name__}",
        "graceful_timeout": GRACE_SECONDS + 1,
        # Long enough to load the largest policies.
        "timeout": 120,
        "loglevel": "warning",
        "control_socket_disable": True,
    }
    master = _Master(_Application(settings, options))
    master.log.error_log.handlers = logging.getLogger().handlers  # for --log-format
    master.run()

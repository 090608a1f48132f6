"""`qloop serve`: load the files, then keep the server and the learner running as siblings."""

import logging
import math
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from ..models.errors import Invalid
from .api.access import ADMIN
from .api.origins import is_loopback
from .front.connection import GRACE_SECONDS
from .front.server import has_gunicorn, run_server
from .keys import create_key
from .learner.file_watcher import Watcher
from .learner.process import run_learner
from .listeners import address
from .processes import STOP_SIGNALS, Child, ignore_stop_signals
from .settings import Settings
from .store import catalogue, log
from .store.database import Store

logger = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 20
# A child that keeps failing is started no more often than this.
_RESTART_SECONDS = 1
_MOST_WITHOUT_A_LIMIT = 8


def serve(settings: Settings, listeners: list[socket.socket]) -> None:
    """Runs until Ctrl-C, SIGTERM, or the closing of its terminal."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, _interrupt_once)
    running: list[Child] = []
    scratch = tempfile.mkdtemp(prefix="qloop-")
    settings = replace(
        settings, scratch=Path(scratch), workers=settings.workers or automatic_workers()
    )
    try:
        with closing(Store(settings.store, scratch=settings.scratch)) as store:
            watcher = Watcher(settings.paths)
            loaded = watcher.load_changed(store, patient=False)
            if not loaded and any(path.is_file() for path in settings.paths):
                raise Invalid("no policy file could be loaded")
            _require_keys_if_exposed(store, settings)
            # Spawned, not forked: torch does not survive a fork.
            _start(Child("learner", "spawn", run_learner, settings, watcher), running)
            _await_new_versions(store)
        if settings.workers > 1 and not has_gunicorn():
            logger.warning("gunicorn does not run here, so there is one worker")
        method = "fork" if has_gunicorn() and "torch" not in sys.modules else "spawn"
        _start(Child("server", method, run_server, settings, listeners), running)
        logger.info("serving at %s (Ctrl-C stops)", address(listeners))
        _keep_running(running)
    except KeyboardInterrupt:
        logger.info("stopping")
    finally:
        ignore_stop_signals()
        for listener in listeners:
            listener.close()
        # The server first: its last requests may be waiting for the learner.
        for child in reversed(running):
            child.stop(GRACE_SECONDS + 2.5 if child.name == "server" else 2)
        shutil.rmtree(scratch, ignore_errors=True)


def _interrupt_once(*_: object) -> None:
    # Not SIG_IGN, at which Python prints a traceback for a signal that has already come.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _require_keys_if_exposed(store: Store, settings: Settings) -> None:
    exposed = not (is_loopback(settings.host) or settings.admin_key)
    if exposed and (key := create_key(store, "admin", ADMIN, (), first=True)):
        logger.warning("other machines can reach this service, so it needs a key")
        logger.warning("this admin key is shown only once: %s", key)


def _start(child: Child, running: list[Child]) -> None:
    child.start()
    running.append(child)


def _await_new_versions(store: Store) -> None:
    """So that the first answers come from a changed file, and not from what it replaces."""
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while time.monotonic() < deadline:
        with store.reading() as connection:
            rows = catalogue.positions(connection)
            if not any(log.commands(connection, row.id, row.revision) for row in rows):
                return
        time.sleep(0.02)


def _keep_running(children: list[Child]) -> None:
    while True:
        time.sleep(0.2)
        for child in children:
            if not child.process.is_alive() and time.monotonic() > child.started + _RESTART_SECONDS:
                logger.error("the %s ended (%s): restarting it", child.name, child.process.exitcode)
                child.start()


def automatic_workers(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """One for each core, less one for the learner once there are three."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = math.floor(min(visible or 1, _cpu_limit(cgroup) or _MOST_WITHOUT_A_LIMIT))
    return max(1, cores - (cores >= 3))


def _cpu_limit(cgroup: Path) -> float | None:
    """From cgroup v2, or else v1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            return int(quota) / int(period) if quota.isdigit() else None
    return None

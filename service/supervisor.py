"""`qloop serve`: load the files, then keep the server and the learner running as siblings."""

import logging
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from ..models.errors import Invalid
from .api.access import ADMIN
from .api.origins import is_loopback
from .cores import automatic_workers
from .front.server import GRACE_SECONDS, has_gunicorn, run_server
from .keys import create_key
from .learner.files import Watcher
from .learner.process import run_learner
from .processes import STOP_SIGNALS, Child
from .settings import Settings
from .store import catalogue, log
from .store.database import Store

logger = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 20
# A child that keeps failing is started no more often than this.
_RESTART_SECONDS = 1


def serve(settings: Settings) -> None:
    """Runs until Ctrl-C, SIGTERM, or the closing of its terminal."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, signal.default_int_handler)
    running: list[Child] = []
    scratch = tempfile.mkdtemp(prefix="qloop-")
    settings = replace(
        settings, scratch=Path(scratch), workers=settings.workers or automatic_workers()
    )
    try:
        with _listen(settings) as listener:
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
            _start(Child("server", method, run_server, settings, listener), running)
            logger.info("serving at %s (Ctrl-C stops)", _address(listener))
            _keep_running(running)
    except KeyboardInterrupt:
        logger.info("stopping")
    finally:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        # The server first: its last requests may be waiting for the learner.
        for child in reversed(running):
            child.stop(GRACE_SECONDS + 2.5 if child.name == "server" else 2)
        shutil.rmtree(scratch, ignore_errors=True)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise Invalid(
            f"cannot listen on {settings.host} port {settings.port} ({error.strerror}): "
            "choose another with --host or --port"
        ) from None
    # Connections inherit this. uvloop would set it anyway, but asyncio's own loop would not.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _require_keys_if_exposed(store: Store, settings: Settings) -> None:
    exposed = not (is_loopback(settings.host) or settings.admin_key)
    if exposed and (key := create_key(store, "admin", ADMIN, (), first=True)):
        logger.warning("other machines can reach this service, so it needs a key")
        logger.warning("this admin key is shown only once: %s", key)


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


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

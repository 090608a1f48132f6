"""Running the front: under gunicorn where that exists, and as a single worker elsewhere."""

import os
import socket
import sys
from importlib.util import find_spec
from typing import Any

import uvicorn

from ..settings import Settings
from .asgi import Front
from .connection import QUIET_SECONDS
from .fast_path import FastPath

GRACE_SECONDS = 5
# Neither of asyncio's loops will do on Windows. The proactor closes a listener when a client
# resets, and cannot take one over from a server that died. The selector fails at 512 sockets.
_LOOP = "winloop:new_event_loop" if sys.platform == "win32" else "auto"

UVICORN_OPTIONS: dict[str, Any] = {
    "http": FastPath,
    "ws": "none",
    "lifespan": "on",
    "access_log": False,
    "log_config": None,
    "proxy_headers": False,
    "server_header": False,
    "timeout_keep_alive": QUIET_SECONDS,
    "timeout_graceful_shutdown": GRACE_SECONDS,
}


def has_gunicorn() -> bool:
    """It cannot run without fcntl, which Windows lacks."""
    return bool(find_spec("fcntl") and find_spec("gunicorn"))


def run_server(settings: Settings, listeners: list[socket.socket]) -> None:
    """Serves until SIGTERM or SIGINT."""
    if has_gunicorn():
        # gunicorn reads this as it is imported, and fails if it is no number.
        os.environ.pop("WEB_CONCURRENCY", None)
        from .workers import run_workers

        run_workers(settings, listeners)
    else:
        front = Front(settings)
        front.open()
        uvicorn.Server(uvicorn.Config(front, loop=_LOOP, **UVICORN_OPTIONS)).run(listeners)

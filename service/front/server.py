"""Running the front: under gunicorn where that exists, and as a single worker elsewhere."""

import os
import socket
import sys
from importlib.util import find_spec

import uvicorn

from ..settings import Settings
from .asgi import Front
from .fast_path import UVICORN_OPTIONS

# Neither of asyncio's loops will do on Windows. The proactor closes a listener when a client
# resets, and cannot take one over from a server that died. The selector fails at 512 sockets.
_LOOP = "winloop:new_event_loop" if sys.platform == "win32" else "auto"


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

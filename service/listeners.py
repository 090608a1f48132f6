"""The sockets that a service listens on."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ..models.errors import Invalid

# `localhost` also means ::1. Windows tries that first, and takes 2 seconds to be refused.
_REACHED_AS_LOCALHOST = ("127.0.0.1", "localhost", "0.0.0.0")
# Windows says EACCES of a port that another program has reserved.
_TAKEN = (errno.EADDRINUSE, errno.EACCES, getattr(errno, "WSAEACCES", None))
_FREE_PORT_TRIES = 20


@contextmanager
def listening(host: str, port: int, or_any: bool = False) -> Iterator[list[socket.socket]]:
    """All on one port, the host's own first. Port 0 is any free one, as is a taken one `or_any`."""
    ports = [port, *[0] * (_FREE_PORT_TRIES if or_any or not port else 0)]
    for one in ports:
        with ExitStack() as opened:
            try:
                listeners = [opened.enter_context(_listen(host, one))]
                if host in _REACHED_AS_LOCALHOST:
                    listeners += map(opened.enter_context, _on_ipv6_loopback(listeners[0]))
            except OSError as error:
                cause = error.strerror
                continue
            yield listeners
            return
    raise Invalid(
        f"cannot listen on {host} port {port} ({cause}): choose another with --host or --port"
    )


def address(listeners: list[socket.socket]) -> str:
    host, port = listeners[0].getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=2048)
    # Connections inherit this. uvloop would set it anyway, but asyncio's own loop would not.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _on_ipv6_loopback(beside: socket.socket) -> list[socket.socket]:
    """None on a machine without IPv6."""
    try:
        return [_listen("::1", beside.getsockname()[1])]
    except OSError as error:
        if error.errno in _TAKEN:
            raise  # or `localhost` would lead to another program
        return []

"""Train Q-learning policies, serve them over HTTP, and keep improving them live."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .clients.python.qloop_client import Client, Player, Refused

__all__ = ["Client", "Player", "Refused"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(name)
    from .clients.python import qloop_client

    return getattr(qloop_client, name)

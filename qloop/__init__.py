"""Train Q-learning policies, serve them over HTTP, and keep improving them live."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client import Client, Refused

__all__ = ["Client", "Refused"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(name)
    from . import client

    return getattr(client, name)

"""`qloop.Client`, where only the client is installed."""

from qloop_client import Client, Player, Refused

__all__ = ["Client", "Player", "Refused"]

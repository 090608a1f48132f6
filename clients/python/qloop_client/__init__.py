"""The Python client of qloop."""

from .client import Client
from .errors import Refused
from .player import Player

__all__ = ["Client", "Player", "Refused"]

"""Everything that operations work with, once per serving process."""

from random import Random

from ..settings import Settings
from ..store.database import Store
from .appender import Appender
from .policies import Policies
from .sides import Sides


class Worker:
    """Starts threads, so it must be made after any fork."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.store)
        self.policies = Policies(self.store, settings)
        self.appender = Appender(self.store, settings.max_lag)
        self.sides = Sides()
        self.random = Random()

    def close(self) -> None:
        self.appender.close()
        self.policies.close()
        self.store.close()

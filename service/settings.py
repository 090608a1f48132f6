"""How a service is set up."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    # Policy files, and folders of them.
    paths: tuple[Path, ...] = ()
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    store: str = "qloop-data"
    # How many logged transitions a learner may have before it, until posts are turned away.
    max_lag: int = 250_000

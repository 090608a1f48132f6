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
    max_states: int = 5_000_000
    # Retention: of the log by age and by its size for all policies, and of message ids.
    keep_days: float = 30.0
    keep_gb: float = 5.0
    keep_ids_hours: float = 24.0

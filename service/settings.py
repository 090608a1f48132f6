"""How a service is set up."""

from dataclasses import dataclass, field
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
    # Web pages that may call, beside those of this machine.
    origins: tuple[str, ...] = ()
    # Requests or transitions a second, for each sender and worker; 0 limits only players.
    rate_limit: float = 0.0
    admin_key: str = field(default="", repr=False)
    log_format: str = "text"
    log_requests: bool = False
    # A folder through which the workers share their counts, and that is removed at the end.
    scratch: Path | None = None

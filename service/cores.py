"""How many workers suit this machine, or this container."""

import math
import os
from contextlib import suppress
from pathlib import Path

_MOST_WITHOUT_A_LIMIT = 8


def automatic_workers(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """One for each core, less one for the learner once there are three."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = math.floor(min(visible or 1, _cpu_limit(cgroup) or _MOST_WITHOUT_A_LIMIT))
    return max(1, cores - (cores >= 3))


def _cpu_limit(cgroup: Path) -> float | None:
    """From cgroup v2, or else v1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            return int(quota) / int(period) if quota.isdigit() else None
    return None

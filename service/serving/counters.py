"""Counts of requests, kept in a mapped file so that any worker can add up those of all."""

import mmap
import os
from bisect import bisect_left
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROUTES = ("act", "q", "step", "play", "transitions", "stream", "other")
STATUSES = (200, 201, 202, 204, 400, 401, 403, 404, 409, 413, 422, 429, 500, 503)
# Upper bounds, in seconds.
BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.016, 0.05, 0.25, 1.0, 5.0)

# A route's row: a count for each status, one for each bucket and the overflow, and total seconds.
_WIDTH = len(STATUSES) + len(BUCKETS) + 2
_FIRST_BUCKET = len(STATUSES)
_ROW = {route: number * _WIDTH for number, route in enumerate(ROUTES)}
# A status that is not listed counts as the plain one of its class.
_COLUMN = [
    STATUSES.index(s if s in STATUSES else max(s // 100 * 100 if s >= 400 else 0, 200))
    for s in range(600)
]


class Counters:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, a process knows only its own."""
        self._folder, size = folder, 8 * _WIDTH * len(ROUTES)
        if folder is None:
            self._cells = memoryview(bytearray(size)).cast("d")
            return
        # Appended to, so that counts never fall if a process id comes round again.
        with (folder / f"{os.getpid()}.counts").open("a+b") as file:
            file.write(bytes(size - file.tell()))
            file.flush()
            self._cells = memoryview(mmap.mmap(file.fileno(), size)).cast("d")

    def count(self, route: str, status: int, seconds: float) -> None:
        cells, row = self._cells, _ROW[route]
        cells[row + _COLUMN[status]] += 1
        cells[row + _FIRST_BUCKET + bisect_left(BUCKETS, seconds)] += 1
        cells[row + _WIDTH - 1] += seconds

    def totals(self) -> dict[str, tuple[NDArray[np.float64], NDArray[np.float64], float]]:
        """For each route: counts by status, counts by bucket, and seconds in all."""
        files = self._folder.glob("*.counts") if self._folder else ()
        parts = [np.fromfile(file) for file in files] or [np.asarray(self._cells)]
        whole = [part for part in parts if len(part) == len(self._cells)]
        rows = np.sum(whole, axis=0).reshape(-1, _WIDTH)
        return {
            route: (row[:_FIRST_BUCKET], row[_FIRST_BUCKET:-1], row[-1])
            for route, row in zip(ROUTES, rows, strict=True)
        }

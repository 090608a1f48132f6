"""Sharing a core: a worker that wakes would otherwise wait out the learner's time slice."""

import ctypes
import os
import platform
import signal
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_YIELD_SECONDS, _WORKER_SLICE_NANOSECONDS = 0.0003, 100_000
# Neither Python nor most C libraries wrap this system call.
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}


def schedule_as_worker() -> None:
    """From Linux 6.12 on, a thread that asks for a shorter slice runs sooner, and no more."""
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(platform.machine())):
        policy, nice = os.sched_getscheduler(0), os.nice(0)
        attributes = struct.pack(
            "IIQiIQQQ", 48, policy, 0, nice, 0, _WORKER_SLICE_NANOSECONDS, 0, 0
        )
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)


def schedule_as_learner() -> None:
    """Not the idle class: a learner starved in the middle of a commit would hold up every write."""
    with suppress(psutil.AccessDenied, OSError):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            psutil.Process().nice(5)
        if sys.platform == "linux":
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            signal.signal(signal.SIGALRM, _give_way)


def _give_way(*_: object) -> None:
    if sys.platform == "linux":
        os.sched_yield()


@contextmanager
def giving_way(wanted: bool) -> Iterator[None]:
    """In the learner's process: offers the core at short intervals, whatever is being computed."""
    if sys.platform != "linux" or not wanted or signal.getsignal(signal.SIGALRM) is not _give_way:
        yield
        return
    signal.setitimer(signal.ITIMER_REAL, _YIELD_SECONDS, _YIELD_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)

"""Long work at the terminal: its progress bar, and Ctrl-C."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import click
from rich import progress
from rich.console import Console

_LINE_SECONDS = 15


@contextmanager
def progress_bar(title: str, total: int, start: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Gives a function that shows how much is done, with a note. `start` was done before."""
    console, began = Console(stderr=True), time.monotonic()

    def left(done: int) -> str:
        return time_left(time.monotonic() - began, done - start, total - done)

    if not console.is_terminal:
        yield _now_and_then(title, total, left)
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
    ) as bar:
        task = bar.add_task(title, total=total, completed=start, note="", left="")
        yield lambda done, note: bar.update(task, completed=done, note=note, left=left(done))


def time_left(seconds: float, done: int, to_do: int) -> str:
    """At the mean pace so far, which takes in pauses such as evaluations."""
    if done <= 0 or to_do <= 0:
        return ""
    return f"({timedelta(seconds=round(seconds * to_do / done))} left)"


def _now_and_then(title: str, total: int, left: Callable[[int], str]) -> Callable[[int, str], None]:
    """For a pipe or a container's log, where no bar can be drawn."""
    shown = time.monotonic()

    def show(done: int, note: str) -> None:
        nonlocal shown
        if time.monotonic() - shown > _LINE_SECONDS:
            shown = time.monotonic()
            click.echo(f"{title}: {done:,}/{total:,} {note} {left(done)}".rstrip(), err=True)

    return show


@contextmanager
def interruptible() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether Ctrl-C or SIGTERM has come. A second Ctrl-C aborts."""
    interrupted = False

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    before = {one: signal.signal(one, interrupt) for one in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

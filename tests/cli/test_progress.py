"""What long work shows where no bar can be drawn."""

from types import SimpleNamespace

from qloop.cli import progress


def test_the_time_left_goes_by_what_was_done_since_resuming(monkeypatch, capsys):
    clock = iter([0, 0, *[20] * 3])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.progress_bar("Game-v0", 1000, start=500) as show:
        show(600, "return 3")
    assert capsys.readouterr().err == "Game-v0: 600/1,000 return 3 (0:01:20 left)\n"

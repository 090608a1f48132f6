"""The folder that a run leaves beside its policy file: settings, metrics, and how to resume."""

import csv
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.numpy

from ..models.errors import Invalid
from ..models.files.atomic import write_atomically
from ..models.files.packed import pack, unpack
from ..models.networks.layers import Arrays
from ..models.policy import Policy


class Measurement(NamedTuple):
    """A row of metrics.csv."""

    steps: int
    episodes: int
    seconds: float
    epsilon: float
    # The mean of the training episodes that ended since the last row, exploration included.
    training_return: float | None
    # The greedy policy's, in the rows where it was evaluated.
    evaluation_return: float | None
    loss: float
    # The best action's value, averaged over a fixed sample of states.
    max_q: float
    # Only in self-play, in the rows where it was evaluated. A win is 1, and a draw a half.
    score_against_random: float | None = None
    score_against_earlier: float | None = None


# Those that every run has.
COLUMNS = Measurement._fields[: -len(Measurement._field_defaults)]


@dataclass(frozen=True)
class Paused:
    """A run between two steps."""

    counts: tuple[int, int, float]  # steps, episodes and seconds
    latest: Policy
    contenders: list[tuple[float, Policy]]
    learner: Arrays


_Saved = tuple[tuple[int, int, float], bytes, list[tuple[float, bytes]], bytes]


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot be read as TOML in UTF-8: {error}", str(path)) from None


def _folder_for(policy_file: Path) -> Path:
    """NAME.run, unless that holds a run of the other kind: then the file's whole name + .run."""
    usual, apart = policy_file.with_suffix(".run"), Path(f"{policy_file}.run")
    if apart.exists():
        return apart
    if not (settings := usual / "settings.toml").exists():
        return usual
    holds_table = "alpha" in read_config(settings)
    return usual if holds_table == (policy_file.suffix.lower() == ".json") else apart


class RunFolder:
    def __init__(self, policy_file: Path) -> None:
        self._policy_file = policy_file
        self.path = _folder_for(policy_file)
        self.settings = self.path / "settings.toml"
        self.metrics = self.path / "metrics.csv"
        self._paused = self.path / "resume.bin"

    @contextmanager
    def recording(
        self, settings: str, resumed: bool, self_play: bool
    ) -> Iterator[Callable[[Measurement], None]]:
        """An earlier run's records stay until this one has a row: it may fail at its first step."""
        columns = Measurement._fields if self_play else COLUMNS
        with ExitStack() as stack:

            @cache
            def writer() -> Any:
                write_atomically(self.settings, settings.encode())
                if not resumed:
                    self.save_paused(None)
                file = self.metrics.open("a" if resumed else "w", newline="", buffering=1)
                rows = csv.writer(stack.enter_context(file))
                if not file.tell():
                    rows.writerow(columns)
                return rows

            yield lambda row: writer().writerow(
                f"{x:.6g}" if type(x) is float else x for x in row[: len(columns)]
            )

    def keep_replaced(self) -> Path:
        """Copies the policy file to a name here that is not yet taken."""
        names = (self.path / f"replaced-{number}{self._policy_file.suffix}" for number in count(1))
        kept = next(name for name in names if not name.exists())
        write_atomically(kept, self._policy_file.read_bytes())
        return kept

    def save_paused(self, paused: Paused | None) -> None:
        if paused is None:
            self._paused.unlink(missing_ok=True)
            return
        contenders = [(score, pack(policy)) for score, policy in paused.contenders]
        learner = safetensors.numpy.save(paused.learner)
        saved = (paused.counts, pack(paused.latest), contenders, learner)
        write_atomically(self._paused, msgspec.msgpack.encode(saved))

    def load_paused(self) -> Paused:
        try:
            saved = msgspec.msgpack.decode(self._paused.read_bytes(), type=_Saved)
        except (OSError, msgspec.DecodeError):
            raise Invalid(f"there is no run to resume in {self.path}") from None
        counts, latest, contenders, learner = saved
        policies = [(score, unpack(policy)) for score, policy in contenders]
        return Paused(counts, unpack(latest), policies, safetensors.numpy.load(learner))

"""Reading the tables and networks that other programs wrote."""

from dataclasses import dataclass
from typing import Any

from ...errors import Invalid
from ...hyperparameters import Settings, changed


@dataclass(frozen=True)
class Reading:
    """What the user has said about a file, for `qloop convert`."""

    layout: str | None = None
    field: str | None = None
    activation: str | None = None
    state_shape: tuple[int, ...] | None = None
    gamma: float | None = None


def ambiguous(doubt: str, *settlers: str) -> Invalid:
    return Invalid(f"{doubt}: run `qloop convert` on it with {' or '.join(settlers)}")


def pickle_refusal() -> Invalid:
    return Invalid(
        "it holds a pickle, which can run code, so qloop never loads it. If you trust it, these "
        "two lines of Python make JSON of it:\n"
        "  import json, numpy; "
        "q = numpy.array(numpy.load('YOUR_FILE', allow_pickle=True)).tolist()\n"
        "  json.dump({str(s): v for s, v in q.items()} if isinstance(q, dict) else q, "
        "open('q.json', 'w'), default=lambda a: a.tolist())"
    )


def with_gamma(defaults: Settings, in_file: Any, reading: Reading) -> tuple[Settings, str]:
    """The settings with the user's γ, or else the file's, and what to tell the user of it."""
    gamma = in_file if reading.gamma is None else reading.gamma
    if gamma is None:
        return defaults, "it gives no γ, so it learns on with 0.99"
    return changed(defaults, {"gamma": gamma}), f"γ = {gamma:g}"

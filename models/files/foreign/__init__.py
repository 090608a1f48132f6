"""Reading the tables and networks that other programs wrote."""

from typing import Any

from ...errors import Invalid
from ...hyperparameters import Settings, changed


class Reading:
    """What the user has said about a file, by the options of `qloop convert`.

    A reader asks for an option only where it will act on the answer, so one that nobody asked for
    has had no effect.
    """

    def __init__(self, **options: Any) -> None:
        self._unused = {name: value for name, value in options.items() if value is not None}
        self._given = self._unused.copy()

    def take(self, name: str, *among: str) -> Any:
        """The option's value, or None. With `among`, only if it is one of those."""
        if among and self._given.get(name) not in among:
            return None
        self._unused.pop(name, None)
        return self._given.get(name)

    def has(self, *names: str) -> bool:
        return any(name in self._given for name in names)

    def check_used(self) -> None:
        for name in self._unused:
            raise Invalid("it does not apply to this file", f"--{name.replace('_', '-')}")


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
    gamma = in_file if (given := reading.take("gamma")) is None else given
    if gamma is None:
        return defaults, "it gives no γ, so it learns on with 0.99"
    return changed(defaults, {"gamma": gamma}), f"γ = {gamma:g}"

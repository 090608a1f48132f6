"""Acting from a downloaded copy of a policy, as the service would."""

import math
import random
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from .errors import Refused
from .states import key_of, numbers_of

Json = dict[str, Any]
Mask = Sequence[bool | int] | None
# From a state, and whether it is for exploring, to a figure for each action.
Values = Callable[[Any, bool], list[float]]


class LocalCopy:
    def __init__(self, document: Json, old: "LocalCopy | None" = None) -> None:
        """A partial document brings `old` up to date, and changes its rows in place."""
        if document["format"] != 1:
            raise ValueError(f"this client cannot read format {document['format']}")
        if document["partial"] and old:
            document = _merged(document, old.document)
        self.document: Json = document
        self.version = int(document["version"])
        self.names: list[str] | None = document["action_names"]
        self._everything = [True] * document["actions"]
        explore, trial = document["explore"], document["trial"]
        self._epsilon, self._temperature, self._hold = map(
            float, (explore["epsilon"], explore["temperature"], explore["hold"])
        )
        self._random_ties = explore["random_ties"]
        self._values = {self.version: self._reader(document["values"])}
        self.challenger: int = trial["version"] if trial else 0
        self.share: float = trial["share"] if trial else 0
        if trial:
            self._values[self.challenger] = self._reader(trial["values"], document["values"])

    def q_values(self, state: Any, version: int = 0) -> list[float]:
        return self._values[version or self.version](state, False)

    def chances(
        self, state: Any, mask: Mask, previous: int | None, version: int, explores: bool = True
    ) -> list[float]:
        """The probability of each action."""
        legal = self._everything if mask is None else self._checked(mask)
        values = self._values[version](state, explores)
        top = max(compress(values, legal))
        if not math.isfinite(top):
            raise Refused("state: its numbers are too large for this network")
        pairs = zip(values, legal, strict=True)
        if explores and (temperature := self._temperature):
            weights = [math.exp((q - top) / temperature) if can else 0.0 for q, can in pairs]
        else:
            weights = [float(can and q == top) for q, can in pairs]
            if not (explores and self._random_ties):
                best = weights.index(1)
                return [float(action == best) for action in range(len(weights))]
        total = sum(weights)
        if not (epsilon := self._epsilon):
            return [weight / total for weight in weights]
        hold = self._hold if previous is not None and legal[previous] else 0.0
        greedy, each = (1 - hold) * (1 - epsilon) / total, (1 - hold) * epsilon / sum(legal)
        return [
            greedy * weight + each * can + hold * (action == previous)
            for action, (weight, can) in enumerate(zip(weights, legal, strict=True))
        ]

    def choose(
        self, state: Any, mask: Mask, previous: int | None, version: int, explores: bool
    ) -> tuple[int, float]:
        """An action, and how likely it was."""
        chances, left = self.chances(state, mask, previous, version, explores), random.random()
        for action, chance in enumerate(chances):
            if (left := left - chance) < 0:
                return action, min(chance, 1.0)
        return chances.index(max(chances)), max(chances)

    def _checked(self, mask: Sequence[bool | int]) -> Sequence[bool | int]:
        if len(mask) != (count := len(self._everything)):
            raise Refused(f"mask: expected {count} flags, one per action, got {len(mask)}")
        if not any(mask):
            raise Refused("mask: no action is legal")
        return mask

    def _reader(self, values: Json, under: Json | None = None) -> Values:
        """A challenger's rows are only those that differ from the served ones `under` it."""
        numbers = self.document["numbers"] or {"size": 0, "layout": {}, "bins": None}
        size, layout, bins = numbers["size"], numbers["layout"], numbers["bins"]
        if "layers" in values:
            from .network import forward_pass

            forward = forward_pass(values["layers"])
            if len(forward([0.0] * size)) != len(self._everything):
                raise ValueError("the network does not give a value for each action")
            return lambda state, _: forward(numbers_of(state, size, layout))
        rows, ranks, initial = values["rows"], values["ranks"], values["initial"]
        others = under["rows"] if under else {}

        def row(state: Any, explores: bool) -> list[float]:
            if bins is not None:
                state = list(map(bisect_right, bins, array("f", numbers_of(state, size, layout))))
            key = key_of(state)
            found: list[float] = (
                (explores and ranks.get(key)) or rows.get(key) or others.get(key) or initial
            )
            return found

        return row


def _merged(new: Json, old: Json) -> Json:
    values = old["values"]
    for name in ("rows", "ranks") if "values" in new else ():
        values[name].update(new["values"][name])
    trial = new["trial"] and (old["trial"] or {}) | new["trial"]
    return new | {"values": values, "trial": trial, "partial": False}

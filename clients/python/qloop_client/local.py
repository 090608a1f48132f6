"""Acting from a downloaded copy of a policy, as the service would."""

import math
import random
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .chances import GREEDY, Exploring, skill_chances
from .errors import Refused
from .layouts import Layout, cell_key
from .states import key_of

Json = dict[str, Any]
Mask = Sequence[bool | int] | None
# From a state, and whether it is for exploring, to a figure for each action.
Values = Callable[[Any, bool], list[float]]


class Query(NamedTuple):
    """The state is as JSON gives it."""

    state: Any
    mask: list[bool] | None
    previous: int | None
    known_actions: int | None
    skill: float | None
    explores: bool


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
        count, numbers, trial = document["actions"], document["numbers"], document["trial"]
        self._everything = [True] * count
        # A copy that an earlier release saved has no `builds`.
        self._builds = document.get("builds") or {"actions": [count], "by_field": {}, "by_size": {}}
        self._layout = numbers and Layout(numbers, map(int, self._builds["by_size"]))
        self._on_unknown: Callable[[str], None] | None = None
        explore = document["explore"]
        self._exploring = Exploring(*(explore.get(name, 0) for name in Exploring._fields))
        self._values = {self.version: self._reader(document["values"])}
        self.challenger: int = trial["version"] if trial else 0
        self.share: float = trial["share"] if trial else 0
        if trial:
            self._values[self.challenger] = self._reader(trial["values"], document["values"])

    def allow_unknown(self, on_unknown: Callable[[str], None] | None) -> None:
        """For a copy that may be older than the game: what it lacks is named, and not refused."""
        self._on_unknown = on_unknown
        if self._layout:
            self._layout.on_unknown = on_unknown

    def or_cached(self, cached: "LocalCopy | None") -> "LocalCopy":
        """The cached copy has learned more, but may be from before a growth that this one has."""
        return cached if cached and cached._extent >= self._extent else self

    @property
    def _extent(self) -> int:
        """Every growth adds to it."""
        return len(self._everything) + (self._layout.size if self._layout else 0)

    def q_values(self, state: Any, version: int = 0) -> list[float]:
        return self._values[version or self.version](state, False)

    def chances(self, query: Query, version: int) -> list[float] | None:
        """The probability of each action. None if the copy knows none of the legal ones."""
        skill = query.skill
        explores = query.explores and skill is None
        values, legal = self._values[version](query.state, explores), self._legal(query)
        if not math.isfinite(sum(values)):
            raise Refused("state: its numbers are too large for this network")
        if True not in legal:
            return None
        if skill is not None and skill < 1:
            return skill_chances(values, legal, skill)
        return (self._exploring if explores else GREEDY).chances(values, legal, query.previous)

    def choose(self, query: Query, version: int) -> tuple[int, float] | None:
        """An action, and how likely it was."""
        if (chances := self.chances(query, version)) is None:
            return None
        left = random.random()
        for action, chance in enumerate(chances):
            if (left := left - chance) < 0:
                return action, min(chance, 1.0)
        return chances.index(max(chances)), max(chances)

    def _legal(self, query: Query) -> list[bool]:
        count, counts, legal = len(self._everything), self._builds["actions"], query.mask
        known = query.known_actions or count
        if legal is None:
            legal = self._everything
            if len(counts) > 1 and not query.known_actions:
                known = self._shown_by(query)
        elif True not in legal[: query.known_actions]:
            raise Refused("mask: no action is legal")
        elif len(legal) > count and self._on_unknown:
            self._on_unknown(f"the actions after the first {count}")
        elif len(legal) not in counts:
            raise Refused(f"mask: expected {count} flags, one per action, got {len(legal)}")
        kept = legal[: min(known, count)]
        return kept + [False] * (count - len(kept))

    def _shown_by(self, query: Query) -> int:
        """How many actions a build that has not said must know."""
        state, builds, least = query.state, self._builds, (query.previous or 0) + 1
        if type(state) is dict:
            least = max([least, *(n for name, n in builds["by_field"].items() if name in state)])
        elif type(state) is list:
            least = max(least, builds["by_size"].get(str(len(state)), 0))
        return int(min((n for n in builds["actions"] if n >= least), default=least))

    def _reader(self, values: Json, under: Json | None = None) -> Values:
        """A challenger's rows are only those that differ from the served ones `under` it."""
        if "layers" in values:
            from .network import forward_pass

            forward, layout = forward_pass(values["layers"]), self._layout
            if len(forward([0.0] * layout.size)) != len(self._everything):
                raise ValueError("the network does not give a value for each action")
            return lambda state, _: forward(layout.numbers_of(state))
        rows, ranks, initial = values["rows"], values["ranks"], values["initial"]
        others, row_key = under["rows"] if under else {}, self._row_key()

        def row(state: Any, explores: bool) -> list[float]:
            key = row_key(state)
            found: list[float] = (
                (explores and ranks.get(key)) or rows.get(key) or others.get(key) or initial
            )
            return found

        return row

    def _row_key(self) -> Callable[[Any], str]:
        if not self._layout:
            return key_of
        numbers, read = self.document["numbers"], self._layout.numbers_of
        if (bins := numbers["bins"]) is not None:
            return lambda state: key_of(list(map(bisect_right, bins, array("f", read(state)))))
        cells = cell_key(numbers["layout"])
        return lambda state: cells(array("f", read(state)))


def _merged(new: Json, old: Json) -> Json:
    values = old["values"]
    for name in ("rows", "ranks") if "values" in new else ():
        values[name].update(new["values"][name])
    trial = new["trial"] and (old["trial"] or {}) | new["trial"]
    return new | {"values": values, "trial": trial, "partial": False}

"""Which of a log's columns hold which fields of a transition, going by their names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ...errors import Invalid, shown, unknown_name

# Each field's columns.
ColumnMap = dict[str, list[str]]

REQUIRED = ("state", "action")
FLAGS = ("terminated", "done", "truncated", "undone")
# The fields that may take several columns.
LISTS = ("state", "next_state", "next_mask")
IGNORE = "ignore"

_STATE = "(s|obs|observation|state)s?"
# Of a name in lower case with no separators. Any of them may be a plural.
_STEMS = {
    "state": _STATE,
    "action": "a|act(ion)?",
    "reward": "r|rew(ard)?",
    "next_state": f"(next|new){_STATE}|{_STATE}(next|new|['′])|ns|sp",
    "terminated": "(is)?termin(al|ated|ation)",
    "done": "(is)?done",
    "truncated": "(is)?truncat(ed|ion)|timeout",
    "episode": "(?!eps$)ep(s|isode)?(id)?",  # "eps" is as often ε
    "next_mask": "nextmask",
    "next_action": "nextaction",
    "sender": "sender",
    "undone": "undone",
}
_NUMBERED = re.compile(r"(.+?)[.\[]*(\d+)\]?")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def option(field: str, *columns: str) -> str:
    """The option that maps them, as it is typed."""
    setting = f"{field}={','.join(columns)}"
    return f"--column {setting}" if re.fullmatch(r"[\w=,.-]+", setting) else f'--column "{setting}"'


def _field(name: str) -> str | None:
    return next((one for one, stem in _STEMS.items() if re.fullmatch(f"({stem})s?", name)), None)


def _number(name: str) -> int:
    match = _NUMBERED.fullmatch(plain(name))
    return int(match[2]) if match else -1


def is_spread(field: str, columns: Sequence[str]) -> bool:
    """Whether those that were found by name are a list's items, not spellings of one field."""
    return field in LISTS and len(set(map(_number, columns))) == len(columns)


def successors(names: Iterable[str]) -> dict[str, str]:
    """For `board`, the column called `next_board`, `board_new` or `board'`."""
    known = {plain(name): name for name in names}
    unmarked = {name: re.sub("next|new|['′]$", "", one, count=1) for one, name in known.items()}
    return {known[one]: name for name, one in unmarked.items() if known.get(one, name) != name}


@dataclass(frozen=True)
class Choices:
    """What `--column FIELD=COLUMNS` says, as pairs."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, options: Iterable[str]) -> "Choices":
        pairs = []
        for option in options:
            field, _, columns = (part.strip() for part in option.partition("="))
            if not columns:
                raise Invalid(f"expected FIELD=COLUMN, got {shown(option)}", "--column")
            if field not in (*_STEMS, IGNORE):
                raise Invalid(unknown_name("field", field, [*_STEMS, IGNORE]), "--column")
            pairs.append((field, columns))
        return cls(tuple(pairs))

    def among(self, names: Sequence[str]) -> ColumnMap:
        chosen: ColumnMap = {}
        for field, columns in self.pairs:
            for pattern in _patterns(columns, names):
                chosen.setdefault(field, []).extend(_matches(pattern, names))
        return chosen

    def check(self, names: Sequence[str]) -> None:
        for _, columns in self.pairs:
            for pattern in _patterns(columns, names):
                if not _matches(pattern, names):
                    raise Invalid(unknown_name("column", pattern, names), "--column")
        chosen, seen = self.among(names), set()
        for field, found in chosen.items():
            if len(found) > 1 and field not in (*LISTS, IGNORE):
                raise Invalid(f"{field} takes one column, not {', '.join(found)}", "--column")
            for name in found:
                if name in seen:
                    raise Invalid(f"{shown(name)} is given twice", "--column")
                seen.add(name)


def _patterns(columns: str, names: Sequence[str]) -> list[str]:
    return [columns] if columns in names else [one.strip() for one in columns.split(",")]


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names or not pattern.endswith("*"):
        return [name for name in names if name == pattern]
    found = [name for name in names if name.startswith(pattern[:-1])]
    later = set(successors(found).values())
    found = [name for name in found if name not in later]
    return sorted(found, key=_number) if is_spread("state", found) else found


def mapping_of(names: Sequence[str], choices: Choices) -> ColumnMap:
    """What the user chose and, of the other fields, what the other names say."""
    chosen = choices.among(names)
    taken = {name for found in chosen.values() for name in found}
    free = [name for name in names if name not in taken]
    mapping = _by_stem(free) | {field: found for field, found in chosen.items() if found}
    mapping.pop(IGNORE, None)
    used = {name for found in mapping.values() for name in found}
    spare = [name for name in free if name not in used]
    if "state" not in mapping and len(spare) == 2 and (pair := successors(spare)):
        mapping["state"] = list(pair)
    state = mapping.get("state", [])
    if state and "next_state" not in chosen and ("state" in chosen or "next_state" not in mapping):
        after = successors([*state, *free])
        if all(name in after for name in state):
            mapping["next_state"] = [after[name] for name in state]
        elif set(after.values()) & set(mapping.get("next_state", ())):
            del mapping["next_state"]  # it goes with another column than the state's
    return mapping


def _by_stem(names: Sequence[str]) -> ColumnMap:
    whole: ColumnMap = {}
    numbered: ColumnMap = {}
    for name in sorted(names, key=_number):
        if field := _field(plain(name)):
            whole.setdefault(field, []).append(name)
        elif (match := _NUMBERED.fullmatch(plain(name))) and (field := _field(match[1])):
            numbered.setdefault(field, []).append(name)
    # The 2 of a lone `s2` marks the next state.
    if (
        list(map(_number, numbered.get("state", ()))) == [2]
        and "next_state" not in whole | numbered
    ):
        whole["next_state"] = numbered.pop("state")
    for field, found in numbered.items():
        if field in LISTS or field not in whole:
            whole[field] = whole.get(field, []) + found
    return whole

"""Logged transitions as files: qloop's own NDJSON, and other people's NDJSON, JSON or CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import Any

import msgspec

from ...errors import Invalid, shown
from ...policy import Description
from ...transitions import EasyTransition, Transition
from ..checks import text_of
from ..header import any_description_in, header_of
from .columns import REQUIRED, Choices, ColumnMap, is_spread, mapping_of, option, plain, successors
from .sheets import Sheet, may_be_flags, sheet_of

_OPTIONAL = EasyTransition.__struct_fields__[6:]


def header_line(description: Description, **more: Any) -> dict[str, Any]:
    return {"log": {"policy": header_of(description), **more}}


def transition_line(description: Description, step: Transition) -> dict[str, Any]:
    """The transition as the API takes it."""
    line, written = msgspec.structs.asdict(step), description.states.written
    line.pop("sender", None)
    line["state"] = written(step.state)
    line["next_state"] = None if step.next_state is None else written(step.next_state)
    for name in _OPTIONAL:
        if line.get(name) is None:
            line.pop(name, None)
    return line


@dataclass
class Log:
    """Unchecked transitions: a list of values for each of qloop's fields that the log has."""

    # Each transition's line number.
    places: list[int]
    fields: dict[str, list[Any]]
    # The columns that the fields came from, and those that are left out.
    mapping: ColumnMap
    ignored: list[str]
    # The policy that qloop exported it from, and the revision up to which it had been pruned.
    description: Description | None = None
    pruned: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def has_rewards(self) -> bool:
        """Without them, only its states and actions count."""
        return "reward" in self.fields

    def keep(self, wanted: Sequence[bool]) -> int:
        """Returns how many transitions that leaves out."""
        self.places = list(compress(self.places, wanted))
        self.fields = {name: list(compress(cells, wanted)) for name, cells in self.fields.items()}
        return len(wanted) - len(self.places)


def read_log(path: Path, columns: Sequence[str] = (), imitate: bool = False) -> Log:
    """`columns` are the values of `--column`. To `imitate`, any rewards are left out."""
    choices = Choices.of(columns)
    try:
        return _log(sheet_of(text_of(path.read_bytes()), choices), choices, imitate)
    except Invalid as error:
        raise Invalid(str(error), str(path)) from None


def _log(sheet: Sheet, choices: Choices, imitate: bool) -> Log:
    if not sheet.places:
        raise Invalid("there are no transitions in it")
    names = list(sheet.columns)
    choices.check(names)
    chosen, mapping = choices.among(names), mapping_of(names, choices)
    rewards = (sheet.values(name, "reward") for name in mapping.get("reward", ()))
    if imitate or all(cell is None for cell in chain.from_iterable(rewards)):
        mapping.pop("reward", None)
    used = set(chain(*mapping.values()))
    ignored = [name for name in names if name not in used]
    spare = [name for name in ignored if name not in chosen.get("ignore", ())]
    _check_required(mapping, spare)
    if "reward" in mapping:
        _check_names(mapping, spare)
        if not mapping.keys() & {"terminated", "done"}:
            _check_flags(sheet, spare, "terminated", "the game ended")
    elif not imitate:
        _check_no_reward(sheet, spare)
    spread = {*chosen, "next_state"} if "state" in chosen else set(chosen)
    fields = {role: _field(sheet, role, found, role in spread) for role, found in mapping.items()}
    log = Log(sheet.places, fields, mapping, ignored)
    for header in sheet.headers:
        log.pruned = header.get("pruned", 0)
        if "policy" in header:
            log.description = _latest(log.description, any_description_in(header["policy"]))
    if "next_state" not in mapping and not all(_terminated(log)):
        if log.has_rewards:
            _find_next_states(log, sheet, spare, "state" in chosen)
        elif "state" not in chosen:
            _check_halves(sheet, mapping["state"], following_rows(fields))
    return log


def _latest(before: Description | None, now: Description) -> Description:
    """Exports may be joined end to end, as long as a number means one action throughout."""
    old, new = before and before.actions.names, now.actions.names
    if old and new and old[: len(new)] != new[: len(old)]:
        raise Invalid(f"it joins logs of the actions {list(old)} and {list(new)}: use one of them")
    return now


def _check_required(mapping: ColumnMap, spare: list[str]) -> None:
    for role in (role for role in REQUIRED if role not in mapping):
        likely = list(successors(spare)) if role == "state" else []
        others = f", out of {', '.join(spare[:30])}" if spare and not likely else ""
        raise Invalid(f"no column is the {role}: add {option(role, *likely or ['NAME'])}{others}")


def _check_no_reward(sheet: Sheet, spare: list[str]) -> None:
    """Refuses to leave out a column of numbers that could be the reward. A clock could not."""
    likely = []
    for name in spare:
        cells = [cell for cell in sheet.values(name, "reward") if cell is not None]
        if cells and all(type(cell) in (int, float) for cell in cells):
            rises = sum(before < after for before, after in pairwise(cells))
            likely += [name] * (rises < max(2, 0.6 * len(cells)))
    if likely:
        raise Invalid(
            f"no column is the reward: add {option('reward', 'NAME')}, out of "
            f"{', '.join(likely[:30])}, or train with --imitate if it has none"
        )


def _check_names(mapping: ColumnMap, spare: list[str]) -> None:
    missing = {plain(one): one for one in ("terminated", "truncated", "next_mask")}
    missing = {key: role for key, role in missing.items() if role not in mapping}
    for name in spare:
        near = get_close_matches(plain(name), missing, cutoff=0.85)
        for key in near or [key for key in missing if plain(name).endswith(key)]:
            raise Invalid(
                f"unknown field {shown(name)}; did you mean {missing[key]!r}? Add "
                f"{option(missing[key], name)}, or {option('ignore', name)}"
            )


def _check_flags(sheet: Sheet, spare: list[str], role: str, meaning: str) -> None:
    """Refuses to leave out a column that could be the flag `role`, which the log lacks."""
    for name in spare:
        cells = sheet.values(name, role)
        if may_be_flags(cells) and (len(held := set(cells)) > 1 or True in held) and any(cells):
            raise Invalid(
                f"no column says that {meaning}, and {shown(name)} could: add "
                f"{option(role, name)} if it is true just then, or else {option('ignore', name)}"
            )


def _field(sheet: Sheet, role: str, names: list[str], spread: bool) -> list[Any]:
    """Several columns are a list's items, or else names that different lines use for one thing."""
    columns = [sheet.values(name, role) for name in names]
    if len(columns) == 1:
        return columns[0]
    rows = zip(*columns, strict=True)
    if spread or is_spread(role, names):
        return [None if row.count(None) == len(row) else list(row) for row in rows]
    merged = []
    for row in rows:
        given = [cell for cell in row if cell is not None] or [None]
        if given.count(given[0]) < len(given):
            raise Invalid(
                f"the columns {' and '.join(names)} are both {role}: choose one, "
                f"as with {option(role, names[0])}"
            )
        merged.append(given[0])
    return merged


def _terminated(log: Log) -> list[bool]:
    """Whether each row can do without a next state."""
    unset = [None] * len(log.places)
    flags = (log.fields.get(name, unset) for name in ("terminated", "done", "truncated"))
    return [bool(over or (done and not cut)) for over, done, cut in zip(*flags, strict=True)]


def _find_next_states(log: Log, sheet: Sheet, spare: list[str], state_chosen: bool) -> None:
    """From the columns that have the following row's state, or else from that row."""
    names, states, following = log.mapping["state"], log.fields["state"], following_rows(log.fields)
    columns = {name: sheet.values(name, "state") for name in [*names, *spare]}
    # True and false agree with a state too easily.
    varied = [name for name in spare if not may_be_flags(columns[name])]
    found = [
        [one for one in varied if foretells(columns[one], columns[name], following)]
        for name in names
    ]
    if all(len(some) == 1 for some in found):
        later = log.mapping["next_state"] = [some[0] for some in found]
        log.fields["next_state"] = _field(sheet, "next_state", later, True)
        log.ignored = [name for name in log.ignored if name not in later]
        return
    if not state_chosen:
        _check_halves(sheet, names, following)
    if not log.mapping.keys() & {"terminated", "done"}:
        raise Invalid(
            "no column is the next state, and none says that the game ended: "
            f"add {option('next_state', 'NAME')} or {option('terminated', 'NAME')}"
        )
    if "truncated" not in log.mapping:
        _check_flags(sheet, spare, "truncated", "an episode was cut short")
    check_order({name: columns[name] for name in spare}, following, "episode" in log.mapping)
    wanted = [over or row in following for row, over in enumerate(_terminated(log))]
    if not any(wanted):
        raise Invalid(f"no row has another after it: add {option('next_state', 'NAME')}")
    log.fields["next_state"] = [None] * len(states)
    cut = log.fields.setdefault("truncated", [None] * len(states))
    for row, then in following.items():
        log.fields["next_state"][row] = states[then]
        cut[row] = not wanted[then]
    log.notes.append("Each next state is the state in its episode's next row.")
    if lost := log.keep(wanted):
        log.notes.append(f"Left out {lost:,} rows that neither end the game nor have a next row.")


def _check_halves(sheet: Sheet, names: list[str], following: Mapping[int, int]) -> None:
    """Refuses a state of two columns, if the second may be the next state."""
    if len(names) != 2:
        return
    first, second = (sheet.values(name, "state") for name in names)
    apart = abs(list(sheet.columns).index(names[0]) - list(sheet.columns).index(names[1])) > 1
    if apart or foretells(second, first, following):
        raise Invalid(
            f"{shown(names[1])} may be the next state: add {option('next_state', names[1])}, "
            f"or {option('state', *names)} if it is part of the state"
        )


Columns = Mapping[str, list[Any]]


def following_rows(fields: Columns) -> dict[int, int]:
    """For each row after which its episode goes on, the row that it goes on with."""
    unset = [None] * len(fields["state"])
    episodes = zip(fields.get("sender", unset), fields.get("episode", unset), strict=True)
    flags = [fields.get(name, unset) for name in ("terminated", "done", "truncated")]
    following, latest = {}, dict[str, int]()
    for row, (episode, *ends) in enumerate(zip(map(str, episodes), *flags, strict=True)):
        if episode in latest:
            following[latest.pop(episode)] = row
        if not any(ends):
            latest[episode] = row
    return following


def foretells(column: list[Any], other: list[Any], following: Mapping[int, int]) -> bool:
    """Whether `column` always has what `other` has in the following row."""
    return bool(following) and all(column[row] == other[then] for row, then in following.items())


def check_order(spare: Columns, following: Mapping[int, int], has_episodes: bool) -> None:
    """Refuses a column that is left out, if it could mean that other rows follow each other."""
    for name, column in spare.items():
        changes = {_change(column[row], column[then]) for row, then in following.items()}
        if changes <= {"same"} or changes <= {"more"}:
            continue
        ignore = f"or {option('ignore', name)} if it does not"
        if not has_episodes and any(type(cell) is not float or cell % 1 == 0 for cell in column):
            raise Invalid(
                f"no column is the next state, and {shown(name)} may tell which row follows "
                f"which: add {option('episode', name)} or {option('next_state', name)}, {ignore}"
            )
        if "same" not in changes and all(type(cell) is int for cell in column):
            raise Invalid(
                f"no column is the next state, and {shown(name)} may show that the rows are out "
                f"of order: sort them, {ignore}"
            )


def _change(before: Any, after: Any) -> str:
    if before == after:
        return "same"
    comparable = {type(before), type(after)} in ({str}, {int}, {float}, {int, float})
    return "more" if comparable and before < after else "other"

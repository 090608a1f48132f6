"""Logged transitions as files: qloop's own NDJSON, and other people's NDJSON, JSON or CSV."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
import orjson

from ..errors import Invalid, shown
from ..policy import Description
from ..transitions import SHORT_FORM, Transition
from .checks import text_of
from .delimited import cell_number, rows_of
from .header import any_description_in, header_of

_OPTIONAL = Transition.__struct_fields__[6:]
_SPELLINGS = {
    "state": "s obs observation",
    "action": "a act",
    "reward": "r rew",
    "next_state": "ns s2 sp s' s′ next_s s_next next_obs obs_next next_observation new_state",
    "terminated": "terminal",
    "done": "is_done",
    "truncated": "timeout",
    "episode": "episode_id ep",
    "next_mask": "",
    "next_action": "",
    "sender": "",
    "undone": "",
}
_FIELDS = {
    spelling.replace("_", ""): name
    for name, others in _SPELLINGS.items()
    for spelling in [name, *others.split()]
}
_COLUMN = re.compile(r"(.+?)[_ .\[]*(\d+)\]?")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "": None}


def header_line(description: Description, **more: Any) -> dict[str, Any]:
    return {"log": {"policy": header_of(description), **more}}


def transition_line(description: Description, step: Transition) -> dict[str, Any]:
    """The transition as the API takes it."""
    line, written = msgspec.structs.asdict(step), description.states.written
    line["state"] = written(step.state)
    line["next_state"] = None if step.next_state is None else written(step.next_state)
    for name in _OPTIONAL:
        if line[name] is None:
            del line[name]
    return line


@dataclass
class Log:
    """Unchecked transitions under qloop's field names, each with its line number."""

    lines: list[tuple[int, dict[str, Any]]] = field(default_factory=list)
    # The policy that qloop exported it from, and the revision up to which it had been pruned.
    description: Description | None = None
    pruned: int = 0
    ignored: set[str] = field(default_factory=set)


def read_log(path: Path) -> Log:
    log = Log()
    try:
        text = text_of(path.read_bytes())
        if text.lstrip().startswith(("{", "[")):
            _read_json(text, log)
        else:
            _read_csv(text, log)
        if not log.lines:
            raise Invalid("there are no transitions in it")
    except Invalid as error:
        raise Invalid(str(error), str(path)) from None
    return log


def _field(name: str, log: Log) -> str | None:
    """qloop's name for a field. One that is nearly a known name is refused, and others ignored."""
    plain = re.sub(r"[\s_-]", "", name.lower())
    known = _FIELDS.get(plain) or _FIELDS.get(plain.removesuffix("s"))
    if known is None and name not in log.ignored:
        if near := get_close_matches(plain, ["terminated", "truncated", "nextmask"], cutoff=0.85):
            raise Invalid(f"unknown field {shown(name)}; did you mean {_FIELDS[near[0]]!r}?")
        log.ignored.add(name)
    return known


def _read_json(text: str, log: Log) -> None:
    names: dict[str, str | None] = {}
    for number, record in _json_records(text):
        if type(record) is list and len(record) in (4, 5):
            record = dict(zip(SHORT_FORM, record, strict=False))
        if type(record) is not dict:
            raise Invalid(f"expected a transition, got {shown(record)}", f"line {number}")
        if type(header := record.get("log")) is dict:
            log.pruned = header.get("pruned", 0)
            if "policy" in header:
                log.description = any_description_in(header["policy"])
            continue
        for name in record.keys() - names.keys():
            names[name] = _field(name, log)
        log.lines.append((number, {known: v for k, v in record.items() if (known := names[k])}))


def _json_records(text: str) -> Iterator[tuple[int, Any]]:
    """One a line or, if the file is one JSON list of transitions, one an item."""
    if text.lstrip().startswith("["):
        with suppress(orjson.JSONDecodeError):
            whole = orjson.loads(text)
            if len(whole) < 2 or type(whole[1]) in (list, dict):
                yield from enumerate(whole, 1)
                return
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip():
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise Invalid(f"not valid JSON: {error.msg}", f"line {number}") from None


def _read_csv(text: str, log: Log) -> None:
    rows, decimal_comma = rows_of(text)
    rows = [(number, [cell.strip() for cell in row]) for number, row in rows]
    for place, (_, header) in enumerate(rows[:20]):
        columns = _columns(header, Log())
        if {"state", "action", "reward"} <= columns.keys():
            columns, rows = _columns(header, log), rows[place + 1 :]
            break
    else:
        raise Invalid("expected a header row that names state, action, reward and next_state")
    for number, row in rows:
        if row == header:
            continue
        try:
            if any(row[len(header) :]) or len(row) <= max(map(max, columns.values())):
                raise Invalid(f"expected {len(header)} cells, got {len(row)}")
            fields = {
                name: [_cell(name, row[at], decimal_comma) for at in ats]
                for name, ats in columns.items()
            }
        except Invalid as error:
            raise Invalid(str(error), f"line {number}") from None
        log.lines.append((number, {name: _joined(cells) for name, cells in fields.items()}))


def _columns(header: list[str], log: Log) -> dict[str, list[int]]:
    """Each field's column or, for `state_0`, `state_1` and so on, its columns in that order."""
    found: dict[str, dict[int, int]] = {}
    numbered = {
        match[1].lower()
        for name in header
        if (match := _COLUMN.fullmatch(name)) and name.lower() != "s2"
    }
    for column, name in enumerate(header):
        match = _COLUMN.fullmatch(name)
        base, index = (
            (match[1], int(match[2])) if match and match[1].lower() in numbered else (name, -1)
        )
        known = _field(base, log) if name else None
        if known and found.setdefault(known, {}).setdefault(index, column) != column:
            raise Invalid(f"two columns are both {known}")
    return {name: [ats[index] for index in sorted(ats)] for name, ats in found.items()}


def _joined(cells: list[Any]) -> Any:
    return cells[0] if len(cells) == 1 or all(cell is None for cell in cells) else cells


def _cell(name: str, text: str, decimal_comma: bool) -> Any:
    if name in ("episode", "sender"):
        return text or None
    if text.lower() in _WORDS and (
        name in ("terminated", "done", "truncated", "undone") or not text
    ):
        return _WORDS[text.lower()]
    if text.lower() in ("true", "false") and name in ("state", "next_state", "next_mask"):
        return _WORDS[text.lower()]
    if text.startswith(("[", "(")):
        # A list as Python or NumPy prints it. Anything else that is bracketed is a table's state.
        items = [cell_number(item, False) for item in re.split(r"[\s,]+", text.strip("[]() \n"))]
        flat = not re.search(r"[\[(]", text[1:]) and None not in items
        return items if flat else text
    number = cell_number(text, decimal_comma)
    return text if number is None else number

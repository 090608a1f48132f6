"""A Q-table as JSON: its description, then one state a line, in a stable order."""

import codecs
import re
from contextlib import suppress
from typing import Any

import msgspec
import orjson

from ..errors import Invalid, shown
from ..policy import Policy, TableDescription, table_policy
from ..spaces.keys import are_keys, in_order, state_key
from ..tables.table import Rows, Table, collector_paused
from .header import description_in, header_of

_OWN = re.compile(rb'"format"\s*:\s*"qloop"')


def encode(policy: Policy, table: Table) -> bytes:
    header = [_line(b"  ", name, value) for name, value in header_of(policy.description).items()]
    rows = [_line(b"    ", key, table.rows[key]) for key in in_order(table.rows)]
    return b'{\n%s,\n  "q_table": {\n%s\n  }\n}\n' % (b",\n".join(header), b",\n".join(rows))


def _line(indent: bytes, name: str, value: Any) -> bytes:
    return b"%s%s: %s" % (indent, orjson.dumps(name), orjson.dumps(value))


def is_own(content: bytes) -> bool:
    return _OWN.search(content) is not None


def decode(content: bytes) -> Policy:
    try:
        parts = msgspec.json.decode(
            content.removeprefix(codecs.BOM_UTF8), type=dict[str, msgspec.Raw]
        )
        table = parts.pop("q_table", b"null")
        header = {name: msgspec.json.decode(part) for name, part in parts.items()}
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Invalid(f"not valid JSON: {error}") from None
    description = description_in(header, TableDescription)
    actions = description.actions.count
    with suppress(ValueError), collector_paused():
        rows = msgspec.json.decode(table, type=Rows)
        if set(map(len, rows.values())) <= {actions} and are_keys(rows):
            return table_policy(description, rows)
    return table_policy(description, _edited_rows(table, actions))


def _edited_rows(table: Any, actions: int) -> Rows:
    """Row by row, to respell states or to name the one at fault."""
    try:
        written = orjson.loads(bytes(table))
    except orjson.JSONDecodeError as error:
        raise Invalid(f"not valid JSON: {error}", "q_table") from None
    if not isinstance(written, dict):
        raise Invalid("expected an object with a list of values for each state", "q_table")
    rows: Rows = {}
    for state, row in written.items():
        key = state_key(state)
        if key in rows:
            raise Invalid(f"state {shown(state)} is there twice, in different spellings")
        rows[key] = _row(state, row, actions)
    return rows


def _row(state: str, row: Any, actions: int) -> list[float]:
    try:
        values = msgspec.convert(row, list[float])
    except msgspec.ValidationError:
        raise Invalid(f"state {shown(state)} needs a list of numbers, got {shown(row)}") from None
    if len(values) != actions:
        raise Invalid(f"state {shown(state)} has {len(values)} values for {actions} actions")
    return values

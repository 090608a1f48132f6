"""Writing a Q-table as CSV, with a state column and a header."""

import csv
import io
import re

from ..errors import Invalid
from ..policy import Policy
from ..tables.table import Table
from .foreign.columns import is_reserved

_PLAIN_TEXT = re.compile(
    r"-?[0-9]+|(?!(?i:true|false)$|[0-9.][0-9.eE+-]*$)[\w\[{.][^\r\n]*(?<![\s'])"
)


def encode(policy: Policy) -> bytes:
    if not isinstance(policy.values, Table):
        raise Invalid("a network cannot be written as .csv: use .pt or .onnx")
    actions, text = policy.description.actions, io.StringIO()
    names = [f"'{name}'" if is_reserved(name) else _guarded(name) for name in actions.names or ()]
    writer = csv.writer(text)
    writer.writerow(["state", *(names or range(actions.count))])
    filler = policy.values.filler
    for state, row in policy.values.rows.items():
        values = ["-inf" if q == filler else q for q in row] if filler in row else row
        writer.writerow([_guarded(state), *values])
    return text.getvalue().encode()


def _guarded(text: str) -> str:
    """In apostrophes if a spreadsheet might run it as a formula, or a reader might change it."""
    return text if _PLAIN_TEXT.fullmatch(text) else f"'{text}'"

"""Writing a Q-table as CSV, with a state column and a header."""

import csv
import io
import re

from ..errors import Invalid
from ..policy import Policy
from ..table import Table
from .foreign.csv_tables import is_heading

_PLAIN_TEXT = re.compile(r"-?[0-9]+|[\w\[{.][^\r\n]*(?<![\s'])")


def encode(policy: Policy) -> bytes:
    if not isinstance(policy.values, Table):
        raise Invalid("a network cannot be written as .csv: use .pt or .onnx")
    actions, text = policy.description.actions, io.StringIO()
    names = [f"'{name}'" if is_heading(name) else _guarded(name) for name in actions.names or ()]
    writer = csv.writer(text)
    writer.writerow(["state", *(names or range(actions.count))])
    writer.writerows([_guarded(state), *row] for state, row in policy.values.rows.items())
    return text.getvalue().encode()


def _guarded(text: str) -> str:
    """In apostrophes if a spreadsheet might run it as a formula, or a reader might trim it."""
    return text if _PLAIN_TEXT.fullmatch(text) else f"'{text}'"

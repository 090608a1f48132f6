"""For a log that names no next state: which row follows which."""

from collections.abc import Mapping
from typing import Any

from ..errors import Invalid, shown
from .log_names import option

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

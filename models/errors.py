"""The error that bad input raises, wherever it came from."""

import difflib
import reprlib
import unicodedata
from collections.abc import Iterable


class Invalid(ValueError):
    """Input that cannot be used, with the cause and, once known, the field that held it."""

    def __init__(self, cause: str, field: str = "") -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.cause = cause
        self.field = field

    def within(self, outer: str) -> "Invalid":
        """The same error, as seen from the field or list position that encloses this one."""
        joint = "." if self.field and not self.field.startswith("[") else ""
        return Invalid(self.cause, outer + joint + self.field)


def shown(value: object) -> str:
    """A value as an error message quotes it: short, however large the value is."""
    return "null" if value is None else reprlib.repr(value)


def refuse_alike(what: str, names: Iterable[str]) -> None:
    """For names that were gathered from a file, where two may be spellings of one."""
    seen: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().strip(" .\0")
        if (other := seen.setdefault(plain, name)) != name:
            raise Invalid(f"{other!r} and {name!r} look like one {what}: spell it one way")


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` is not a known `what`, and what was probably meant."""
    names = {option.lower(): option for option in known}
    if nearest := difflib.get_close_matches(name[:100].lower(), names, n=1):
        advice = f"did you mean {names[nearest[0]]!r}?"
    else:
        advice = f"expected one of {', '.join(list(names.values())[:30])}"
    return f"unknown {what} {shown(name)}; {advice}"

"""What a policy may be called."""

from ...models.errors import Invalid, shown

LONGEST = 128


def check_name(name: str) -> str:
    if not (0 < len(name) <= LONGEST and name.isprintable()) or "/" in name or name[0] == ".":
        raise Invalid(
            f"{shown(name)} cannot name a policy: use up to {LONGEST} printable characters, "
            "with no slash and no leading dot",
            "name",
        )
    return name

"""Figures and settings as they stand in a sentence."""

from typing import Any

import orjson


def figure(value: float) -> str:
    """To four digits, with no exponent unless it is very large or very small."""
    return f"{float(f'{value:.4g}') + 0:,.12g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def setting(name: str, value: Any) -> str:
    if name == "paused":
        return f"learning was {'paused' if value else 'resumed'}"
    return f"{name} is now {value if isinstance(value, str) else orjson.dumps(value).decode()}"

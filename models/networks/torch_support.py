"""What the installed torch can do, found without importing it, which takes seconds."""

import re
from functools import cache
from importlib import metadata, util

from ..errors import Invalid

# Older ones cannot share arrays with NumPy 2, or cannot read a checkpoint safely.
_OLDEST = (2, 6)
_WITHOUT_TORCHSCRIPT = (2, 16)


@cache
def _version() -> tuple[int, ...]:
    """Major and minor; empty if there is no torch."""
    try:
        written = metadata.version("torch") if util.find_spec("torch") else ""
    except metadata.PackageNotFoundError:
        return ()
    return tuple(map(int, re.findall(r"\d+", written)[:2]))


def _installed() -> str:
    return "torch {}.{}".format(*_version()) if _version() else "none"


def has_torch() -> bool:
    return _version() >= _OLDEST


def has_torchscript() -> bool:
    return _OLDEST <= _version() < _WITHOUT_TORCHSCRIPT


def missing_torch(purpose: str) -> str | None:
    """`purpose` begins the message, as in "learning a network"."""
    if has_torch():
        return None
    return (
        f"{purpose} needs torch {_OLDEST[0]}.{_OLDEST[1]} or newer, and {_installed()} is "
        "installed: install it, or use qloop's container where torch has no build. Without it, "
        "tables work in full and qloop's own networks are served"
    )


def require_torch(purpose: str) -> None:
    if cause := missing_torch(purpose):
        raise Invalid(cause)


def require_torchscript(purpose: str, instead: str) -> None:
    if not has_torchscript():
        lack = "has none that qloop can use" if _version() else "is missing"
        name = _installed() if _version() else "torch"
        raise Invalid(f"{purpose} needs TorchScript, and {name} {lack}: {instead}")


def require_foreign_modules() -> None:
    require_torchscript(
        "running another program's module",
        "use its model.state_dict(), or `qloop convert` it to .safetensors under torch 2.13",
    )

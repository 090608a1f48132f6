"""Reading and writing policy files: `.json` is a Q-table and `.pt` a TorchScript Q-network."""

from pathlib import Path

from safetensors import SafetensorError

from ..errors import Invalid
from ..policy import Policy
from . import checkpoint, table_json
from .atomic import write_atomically
from .checks import checked
from .packed import unpack

_FORMATS = {".json": table_json, ".pt": checkpoint}
SUFFIXES = tuple(_FORMATS)


def load_policy(path: Path) -> Policy:
    """Raises `Invalid`, naming the file and the cause, if it cannot be used."""
    try:
        return decode_policy(path.read_bytes(), path.suffix)
    except OSError as error:
        raise Invalid(error.strerror or str(error), str(path)) from None
    except Invalid as error:
        raise Invalid(str(error), str(path)) from None


def decode_policy(content: bytes, suffix: str) -> Policy:
    if suffix.lower() not in _FORMATS:
        raise Invalid("expected a .json Q-table or a .pt TorchScript network")
    if not content:
        raise Invalid("the file is empty")
    policy: Policy = _FORMATS[suffix.lower()].decode(content)
    return policy


def decode_upload(content: bytes) -> Policy:
    """A policy that came over the network: a file of qloop's own, or what `pack` gives."""
    if content.startswith(b"PK"):
        return checkpoint.decode(content)
    if not b"\x80" <= content[:1] <= b"\x8f":  # how a MessagePack map begins
        return table_json.decode(content)
    try:
        policy = unpack(content)
    except (ValueError, TypeError, KeyError, SafetensorError) as error:
        raise Invalid(f"not a packed policy: {error}") from None
    return checked(policy)


def save_policy(policy: Policy, path: Path) -> None:
    write_atomically(path, _FORMATS[path.suffix.lower()].encode(policy))

"""Reading and writing policy files. One reader serves every command."""

import pickletools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from ..errors import Invalid
from ..hyperparameters import changed
from ..networks import local_modules
from ..policy import Policy, with_learning
from . import checkpoint, table_csv, table_json, table_npy
from .atomic import write_atomically
from .checks import checked, text_of
from .foreign import Reading, csv_tables, json_tables, pickle_refusal
from .packed import unpack

_PICKLES = (".pkl", ".pickle", ".p", ".joblib")
_TORCH = local_modules.SUFFIXES
# What a folder is searched for. Pickles are, so that they are refused aloud.
SUFFIXES = (".json", ".csv", ".tsv", ".npy", *_TORCH, *_PICKLES)


def _onnx(policy: Policy) -> bytes:
    from . import onnx_file

    return onnx_file.encode(policy)


ENCODERS: dict[str, Callable[[Policy], bytes]] = {
    "json": table_json.encode,
    "csv": table_csv.encode,
    "npy": table_npy.encode,
    "pt": checkpoint.encode,
    "onnx": _onnx,
}


def suffix_of(path: Path) -> str:
    """In lower case, and both parts of one such as `.pth.tar`."""
    return next(filter(path.name.lower().endswith, SUFFIXES), path.suffix.lower())


def policy_name(path: Path) -> str:
    """What a file's policy is called unless the user says otherwise."""
    return path.name[: len(path.name) - len(suffix_of(path))]


def load_policy(path: Path, reading: Reading | None = None) -> Policy:
    """Raises `Invalid`, naming the file and the cause, if it cannot be used."""
    try:
        return decode_local(path.read_bytes(), suffix_of(path), reading)
    except OSError as error:
        raise Invalid(error.strerror or str(error), str(path)) from None
    except Invalid as error:
        raise Invalid(str(error), str(path)) from None


def decode_local(content: bytes, suffix: str, reading: Reading | None = None) -> Policy:
    """Only for a local file's content: a TorchScript module in it may be run."""
    reading = reading or Reading()
    policy = _decode(content, suffix.lower(), reading)
    if (gamma := reading.take("gamma")) is not None:  # also for a file of qloop's own
        policy = with_learning(policy, changed(policy.description.learning, {"gamma": gamma}))
    reading.check_used()
    return policy


def _decode(content: bytes, suffix: str, reading: Reading) -> Policy:
    if not content.strip():
        raise Invalid("the file is empty")
    if suffix in _TORCH or checkpoint.is_torch_file(content):
        return checkpoint.decode_local(content, reading, may_run=suffix in _TORCH)
    if suffix in _PICKLES or _is_pickle(content):
        raise pickle_refusal()
    if suffix == ".npy":
        return table_npy.decode(content, reading)
    if suffix == ".json" and table_json.is_own(content):
        return table_json.decode(content)
    if suffix == ".onnx":
        raise Invalid("ONNX is written for game engines, and not read: use the same policy's .pt")
    if suffix not in (".json", ".csv", ".tsv", ".txt"):
        raise Invalid("expected a table (.json, .csv or .npy) or a network (.pt, .pth or .zip)")
    read = json_tables.read if suffix == ".json" else csv_tables.read
    return read(text_of(content), reading)


def _is_pickle(content: bytes) -> bool:
    with suppress(ValueError):
        return next(pickletools.genops(content))[0].name == "PROTO"
    return False


def decode_upload(content: bytes) -> Policy:
    """A policy that came over the network: a file of qloop's own, or what `pack` gives."""
    if content.startswith(b"PK"):
        return checkpoint.decode(content)
    if not b"\x80" <= content[:1] <= b"\x8f":  # how a MessagePack map begins
        return decode_local(content, ".json")
    try:
        policy = unpack(content)
    except (ValueError, TypeError, KeyError, SafetensorError) as error:
        raise Invalid(f"not a packed policy: {error}") from None
    return checked(policy)


def encode_for(policy: Policy, path: Path) -> bytes:
    if (encode := ENCODERS.get(path.suffix.lower()[1:])) is None:
        raise Invalid(f"expected a name that ends in one of .{', .'.join(ENCODERS)}", str(path))
    return encode(policy)


def save_policy(policy: Policy, path: Path) -> None:
    write_atomically(path, encode_for(policy, path))

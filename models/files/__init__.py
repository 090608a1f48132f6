"""Reading and writing policy files. One reader serves every command."""

import pickletools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from ..errors import Invalid
from ..hyperparameters import changed
from ..networks import local_modules, torch_support
from ..networks.network import Network
from ..policy import Policy, kind_of, with_learning
from . import checkpoint, packed, table_csv, table_json, table_npy
from .atomic import write_atomically
from .checks import checked, text_of
from .foreign import Reading, json_tables, pickle_refusal

_PICKLES = (".pkl", ".pickle", ".p", ".joblib")
_TORCH = local_modules.SUFFIXES
# What a folder is searched for. Pickles are, so that they are refused aloud.
SUFFIXES = (".json", ".csv", ".tsv", ".npy", ".safetensors", *_TORCH, *_PICKLES)


def _onnx(policy: Policy, network: Network) -> bytes:
    from . import onnx_file

    return onnx_file.encode(policy, network)


# By kind, then format. Each takes a policy and its values, which are thus of its own kind.
_ENCODERS: dict[str, dict[str, Callable[[Policy, Any], bytes]]] = {
    "table": {"json": table_json.encode, "csv": table_csv.encode, "npy": table_npy.encode},
    "dqn": {
        "pt": checkpoint.encode,
        "safetensors": packed.to_safetensors,
        "pt2": checkpoint.encode_exported,
        "onnx": _onnx,
    },
}
ENCODERS = _ENCODERS["table"] | _ENCODERS["dqn"]
# The formats that keep a whole policy, with its kind, the preferred ones first.
OWN_FORMATS = {"json": "table", "pt": "dqn", "safetensors": "dqn"}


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
    if suffix == ".safetensors" or packed.is_safetensors(content):
        return _as_data(packed.from_safetensors, content, "a whole .safetensors file")
    if suffix in _TORCH or checkpoint.is_torch_file(content):
        return checkpoint.decode_local(content, reading, may_run=suffix in _TORCH)
    if suffix in _PICKLES or _is_pickle(content):
        raise pickle_refusal()
    if suffix == ".npy":
        return table_npy.decode(content, reading)
    if suffix == ".json" and table_json.is_own(content):
        return table_json.decode(content)
    if suffix == ".onnx":
        raise Invalid("ONNX is written for game engines, and not read: use .pt or .safetensors")
    if suffix not in (".json", ".csv", ".tsv", ".txt"):
        raise Invalid("expected a table (.json, .csv, .npy) or network (.pt, .safetensors, .zip)")
    read = json_tables.read if suffix == ".json" else table_csv.read
    return read(text_of(content), reading)


def _is_pickle(content: bytes) -> bool:
    with suppress(ValueError):
        return next(pickletools.genops(content))[0].name == "PROTO"
    return False


def decode_upload(content: bytes) -> Policy:
    """A policy that came over the network: a file of qloop's own, or what `pack` gives."""
    if packed.is_safetensors(content):
        return decode_local(content, ".safetensors")
    if content.startswith(b"PK"):
        return checkpoint.decode(content)
    if b"\x80" <= content[:1] <= b"\x8f":  # how a MessagePack map begins
        return _as_data(packed.unpack, content, "a packed policy")
    return decode_local(content, ".json")


def _as_data(decode: Callable[[bytes], Policy], content: bytes, what: str) -> Policy:
    try:
        policy = decode(content)
    except (ValueError, TypeError, KeyError, RecursionError, SafetensorError) as error:
        raise error if type(error) is Invalid else Invalid(f"not {what}: {error}") from None
    return checked(policy)


def default_format(kind: str) -> str:
    usable = (name for name in OWN_FORMATS if name != "pt" or torch_support.has_torchscript())
    return next(name for name in usable if OWN_FORMATS[name] == kind)


def check_writable(kind: str, file_format: str) -> None:
    if file_format not in (formats := _ENCODERS[kind]):
        raise Invalid(f"a {kind} cannot be written as .{file_format}: use .{', .'.join(formats)}")
    if file_format == "pt":
        torch_support.require_torchscript("writing .pt", "use .safetensors, which qloop serves")
    if file_format == "pt2":
        torch_support.require_torch("writing .pt2")


def encode(policy: Policy, file_format: str) -> bytes:
    check_writable(kind_of(policy.description), file_format)
    if file_format != "pt" and getattr(policy.values, "module", None):
        raise Invalid("it runs its own TorchScript code: use .pt, or export it with torch.onnx")
    return ENCODERS[file_format](policy, policy.values)


def encode_for(policy: Policy, path: Path) -> bytes:
    if (file_format := path.suffix.lower()[1:]) not in ENCODERS:
        raise Invalid(f"expected a name that ends in one of .{', .'.join(ENCODERS)}", str(path))
    return encode(policy, file_format)


def save_policy(policy: Policy, path: Path) -> None:
    write_atomically(path, encode_for(policy, path))

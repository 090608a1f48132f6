"""A Q-network as one of torch's archives, with qloop's description beside the module.

The description names each array's digest, by which the array is found among the archive's raw
tensors. So reading needs no torch and runs nothing from the file, and what qloop serves is the very
weights that `torch.jit.load` would use.
"""

import hashlib
import io
import math
import zipfile
import zlib
from collections import defaultdict
from contextlib import suppress

import numpy as np
import orjson

from .. import limits
from ..errors import Invalid
from ..networks.network import Network, array_shapes
from ..networks.torch_support import require_foreign_modules
from ..policy import NetworkDescription, Policy
from .checks import checked
from .foreign import Reading, stable_baselines, state_dicts
from .header import description_in, header_of

_HEADER = "qloop.json"
_HINTS = "qloop-hints.json"
_PROBES = "qloop-states.bin"
# torch.save wrote plain pickles before it wrote archives, the first of them this number.
_OLD_TORCH = bytes.fromhex("80028a0a6cfc9c46f9206aa85019")
# What marks a torch.export archive, in torch's newer and older layouts.
_EXPORTED = {"archive_format", "serialized_exported_program.json"}


def encode(policy: Policy, network: Network) -> bytes:
    from ..networks.modules import QNetwork, build
    from ..networks.torchscript import script

    layers = build(network).eval()
    if module := network.module:
        hints = {"state_shape": module.state_shape, "gamma": policy.description.learning.gamma}
        return script(layers.get_submodule("0.module"), {_HINTS: orjson.dumps(hints)})
    digests = {name: _digest(array.tobytes()) for name, array in network.arrays.items()}
    header = {**header_of(policy.description), "arrays": digests}
    written = orjson.dumps(header, option=orjson.OPT_INDENT_2)
    whole = QNetwork(layers, network.states.size).eval()
    return script(whole, {_HEADER: written, _PROBES: policy.probes})


def encode_exported(policy: Policy, network: Network) -> bytes:
    from ..networks.modules import exported

    return exported(network, {_HEADER: orjson.dumps(header_of(policy.description)).decode()})


def is_torch_file(content: bytes) -> bool:
    return content.startswith(_OLD_TORCH) or (
        content.startswith(b"PK")
        and any(name.encode() in content for name in ("/data.pkl", "policy.pth", *_EXPORTED))
    )


def decode_local(content: bytes, reading: Reading, may_run: bool) -> Policy:
    """qloop's own checkpoint, any other TorchScript, a state_dict, or a Stable-Baselines3 DQN."""
    members = {} if content.startswith(b"\x80") else _members(content)
    if f"extra/{_HEADER}" in members:
        with suppress(_Changed):
            return _own(members)
    if members.keys() & _EXPORTED:
        raise Invalid(
            "it is a torch.export program, which qloop does not read: save model.state_dict(), "
            "or, before torch 2.16, use torch.jit.save(torch.jit.trace(model, states), ...)"
        )
    if "policy.pth" in members and "data" in members:
        weights = state_dicts.read_saved(members["policy.pth"])[0].get("", {})
        return stable_baselines.read(members["data"], weights, reading)
    if "constants.pkl" not in members:
        return state_dicts.read(*state_dicts.read_saved(content), reading)
    if not may_run:
        raise Invalid("it is a TorchScript module, whose code is run: if you trust it, name it .pt")
    require_foreign_modules()
    from .foreign import torchscript_modules

    return torchscript_modules.from_torchscript(
        content, reading, orjson.loads(members.get(f"extra/{_HINTS}", b"{}"))
    )


def decode(content: bytes) -> Policy:
    """Only qloop's own, and only as data."""
    return _own(_members(content))


class _Changed(Invalid):
    """The module's weights are not those that its description names."""


def _own(members: dict[str, bytes]) -> Policy:
    if f"extra/{_HEADER}" not in members:
        raise Invalid(
            f"not written by qloop (it has no {_HEADER}): `qloop push` uploads it as data"
        )
    try:
        header = orjson.loads(members[f"extra/{_HEADER}"])
    except orjson.JSONDecodeError as error:
        raise Invalid(f"its {_HEADER} is not valid JSON: {error}") from None
    description = description_in(header, NetworkDescription)
    # Equal arrays share a digest, and each must still be there.
    tensors = defaultdict(list)
    for name, data in members.items():
        if name.startswith("data/"):
            tensors[_digest(data)].append(data)
    arrays = {}
    for name, shape in array_shapes(description.layers).items():
        found = tensors[header.get("arrays", {}).get(name)]
        data = found.pop() if found else b""
        if len(data) != 4 * math.prod(shape):
            raise _Changed(f"its weights {name!r} were changed after qloop wrote it")
        arrays[name] = np.frombuffer(data, np.float32).reshape(shape)
    network = Network(description.layers, arrays, description.states)
    return checked(Policy(description, network, members.get(f"extra/{_PROBES}", b"")))


def _members(content: bytes) -> dict[str, bytes]:
    """The archive's files, by their names below its one top folder."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > 20 * limits.NETWORK_WEIGHTS:
                raise Invalid(f"a network may have up to {limits.NETWORK_WEIGHTS:,} weights")
            return {name.split("/", 1)[-1]: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise Invalid(f"not a whole TorchScript or zip archive ({error})") from None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

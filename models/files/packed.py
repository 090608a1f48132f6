"""A policy as data, of which nothing is ever run: packed for the store, or as .safetensors."""

import base64

import msgspec
import numpy as np
import safetensors.numpy

from ..errors import Invalid
from ..networks.network import Network
from ..policy import Description, NetworkDescription, Policy, TableDescription, table_policy
from ..tables.table import Rows, Table, collector_paused
from .header import description_in, header_of


class _Packed(msgspec.Struct):
    description: Description
    rows: Rows = {}
    arrays: bytes = b""
    probes: bytes = b""
    ranks: dict[str, bytes] = {}


def pack(policy: Policy, with_ranks: bool = False) -> bytes:
    if isinstance(policy.values, Table):
        ranks = policy.ranks if with_ranks else {}
        return msgspec.msgpack.encode(_Packed(policy.description, policy.rows, ranks=ranks))
    arrays = safetensors.numpy.save(policy.values.arrays)
    return msgspec.msgpack.encode(_Packed(policy.description, arrays=arrays, probes=policy.probes))


def unpack(data: bytes, with_ranks: bool = False) -> Policy:
    with collector_paused():
        packed = msgspec.msgpack.decode(data, type=_Packed)
    description = packed.description
    if isinstance(description, TableDescription):
        policy = table_policy(description, packed.rows)
        policy.ranks.update(packed.ranks if with_ranks else {})
        return policy
    return _network_policy(description, packed.arrays, packed.probes)


def _network_policy(description: NetworkDescription, arrays: bytes, probes: bytes) -> Policy:
    network = Network(description.layers, safetensors.numpy.load(arrays), description.states)
    return Policy(description, network, probes)


def to_safetensors(policy: Policy, network: Network) -> bytes:
    # One entry, since the order of several would differ from one write to the next.
    header = header_of(policy.description) | {"probes": policy.probes}
    arrays = {name: np.ascontiguousarray(array) for name, array in network.arrays.items()}
    return safetensors.numpy.save(arrays, {"qloop": msgspec.json.encode(header).decode()})


def is_safetensors(content: bytes) -> bool:
    """It begins with the length of its JSON, in 8 bytes of which the last 4 are never needed."""
    return content[4:9] == b"\0\0\0\0{"


def from_safetensors(content: bytes) -> Policy:
    index = msgspec.json.decode(content[8 : 8 + int.from_bytes(content[:8], "little")])
    if "qloop" not in (metadata := index.get("__metadata__") or {}):
        raise Invalid("it was not written by qloop: save the model's state_dict with torch.save")
    header = msgspec.json.decode(metadata["qloop"])
    description = description_in(header, NetworkDescription)
    return _network_policy(description, content, base64.b64decode(header.get("probes", "")))

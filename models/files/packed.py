"""A policy as compact bytes, for the store. Data only: nothing in it is ever executed."""

import msgspec
import safetensors.numpy

from ..networks.network import Network
from ..policy import Description, Policy, TableDescription, table_policy
from ..tables.table import Rows, Table, collector_paused


class _Packed(msgspec.Struct):
    description: Description
    rows: Rows = {}
    arrays: bytes = b""
    probes: bytes = b""


def pack(policy: Policy) -> bytes:
    if isinstance(policy.values, Table):
        return msgspec.msgpack.encode(_Packed(policy.description, rows=policy.values.rows))
    arrays = safetensors.numpy.save(policy.values.arrays)
    return msgspec.msgpack.encode(_Packed(policy.description, arrays=arrays, probes=policy.probes))


def unpack(data: bytes) -> Policy:
    with collector_paused():
        packed = msgspec.msgpack.decode(data, type=_Packed)
    description = packed.description
    if isinstance(description, TableDescription):
        return table_policy(description, packed.rows)
    arrays = safetensors.numpy.load(packed.arrays)
    return Policy(
        description, Network(description.layers, arrays, description.states), packed.probes
    )

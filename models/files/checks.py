"""Making sure that what comes from outside can be used."""

import math

import numpy as np

from .. import limits
from ..errors import Invalid
from ..networks.network import Network, array_shapes
from ..policy import Policy
from ..spaces.keys import are_keys
from ..tables.table import Table


def text_of(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid("it is not UTF-8 text: save it as UTF-8") from None


def check_table_size(values: int) -> None:
    if values > limits.TABLE_VALUES:
        raise Invalid(f"a table may have up to {limits.TABLE_VALUES:,} values")


def checked(policy: Policy, trusted: bool = False) -> Policy:
    if isinstance(policy.values, Table):
        _check_table(policy.values)
    elif policy.values.module and not trusted:
        raise Invalid(
            "it runs its own TorchScript code, which is only ever loaded from a local file: "
            "put it in the served folder"
        )
    else:
        _check_network(policy.values, policy.description.actions.count, policy.probes)
    return policy


def _check_table(table: Table) -> None:
    actions = len(table.initial)
    check_table_size(len(table.rows) * actions)
    rows = table.rows.values()
    if not (
        set(map(len, rows)) <= {actions}
        and math.isfinite(sum(map(sum, rows)))
        and are_keys(table.rows)
    ):
        raise Invalid(f"each state needs {actions} finite values, under its plain key")


def _check_network(network: Network, actions: int, probes: bytes) -> None:
    shapes = {name: array.shape for name, array in network.arrays.items()}
    if shapes != array_shapes(network.layers):
        raise Invalid("its weights are not those that its layers need")
    for name, array in network.arrays.items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise Invalid(f"its weights {name!r} are not all finite 32-bit numbers")
    try:
        states = network.states.stack([probes]) if probes else np.zeros((2, network.states.size))
        with np.errstate(all="ignore"):
            q_values = network.forward(states[:16])
    except ValueError:
        raise Invalid("its layers do not fit each other, or its states") from None
    if q_values.shape != (len(states[:16]), actions) or not np.isfinite(q_values).all():
        raise Invalid(f"it does not give {actions} finite values for each state")

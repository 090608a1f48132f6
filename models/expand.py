"""Giving a policy more inputs or actions, with every old Q-value kept."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from .errors import Invalid
from .networks.layers import Dueling, Layer, Linear, Scale
from .networks.network import Network
from .policy import Policy, with_rows
from .spaces import Actions, DiscreteStates, VectorStates
from .spaces.keys import parts_of, state_key, state_of
from .tables.table import Table


def with_more_actions(policy: Policy, added: int | Sequence[str]) -> Policy:
    """No new action is preferred until it has been tried and found good."""
    description, values, old = policy.description, policy.values, policy.description.actions
    count = added if isinstance(added, int) else len(added)
    if isinstance(added, int) and old.names is None:
        actions = Actions.of(old.count + count)
    else:
        names = range(old.count, old.count + added) if isinstance(added, int) else added
        actions = Actions.of([*map(str, [*(old.names or range(old.count)), *names])])
    if isinstance(values, Table):
        rows = {key: row + [min(row)] * count for key, row in values.rows.items()}
        return with_rows(policy, rows, actions=actions)
    layers, arrays = list(values.layers), dict(values.arrays)
    dueling = isinstance(layers[-1], Dueling)
    at = len(layers) - 1 - dueling
    head = _linear(layers[at])
    # The mean of the old actions is never above their best, and leaves a dueling baseline as it is.
    for name in (f"{at}.weight", f"{at}.bias"):
        mean = arrays[name][int(dueling) :].mean(axis=0, keepdims=True)
        arrays[name] = np.concatenate([arrays[name], *[mean] * count])
    layers[at:] = [Linear(head.inputs, head.outputs + count), *[Dueling(actions.count)] * dueling]
    grown = replace(description, actions=actions, layers=tuple(layers))
    return Policy(grown, Network(layers, arrays, values.states), policy.probes)


def with_more_inputs(policy: Policy, count: int) -> Policy:
    """They come last. A network ignores them at first; a table's old states get zeros for them."""
    description, values, old = policy.description, policy.values, policy.description.states
    if isinstance(old, VectorStates) and (len(old.shape) > 1 or old.layout or old.bins):
        raise Invalid("inputs can be added only to states that are a plain list")
    if isinstance(values, Table):
        if any(isinstance(state_of(key), dict) for key in values.rows):
            raise Invalid("inputs can be added only to states that are a plain list")
        keys = (state_key([*state, *[0] * count]) for state in map(parts_of, values.rows))
        rows = dict(zip(keys, values.rows.values(), strict=True))
        return with_rows(policy, rows, states=DiscreteStates())
    layers, arrays = list(values.layers), dict(values.arrays)
    space = VectorStates((values.states.size + count,))
    if at := int(isinstance(layers[0], Scale)):
        layers[0] = Scale(space.size)
        for name, value in (("0.mean", 0), ("0.deviation", 1)):
            arrays[name] = np.pad(arrays[name], (0, count), constant_values=value)
    layers[at] = Linear(space.size, _linear(layers[at]).outputs)
    arrays[f"{at}.weight"] = np.pad(arrays[f"{at}.weight"], ((0, 0), (0, count)))
    probes = np.pad(values.states.stack([policy.probes]), ((0, 0), (0, count))).tobytes()
    return Policy(
        replace(description, states=space, layers=tuple(layers)),
        Network(layers, arrays, space),
        probes,
    )


def _linear(layer: Layer) -> Linear:
    if not isinstance(layer, Linear):
        raise Invalid("only a network that begins and ends with linear layers can grow")
    return layer

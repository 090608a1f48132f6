"""A policy in the form that clients act from. It is on docs/client-protocol.md.

Whatever can be worked out beforehand is, so that a client needs only a few operations.
"""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import Invalid
from ..exploration import NewActions, Uncertainty
from ..networks import layers
from ..networks.network import Network
from ..policy import Description
from ..spaces import VectorStates
from ..spaces.builds import Builds
from ..spaces.layouts import Box, Fields, Grid, Items, Layout, OneOf, Scalar
from ..tables.table import Table

FORMAT = 1
Json = dict[str, Any]


def header(
    description: Description,
    builds: Builds,
    uncertainty: Uncertainty,
    epsilon: float,
    new: NewActions | None,
) -> Json:
    explore = {"epsilon": epsilon, "temperature": 0.0, "hold": 0.0, "random_ties": epsilon > 0}
    if description.learning.exploration == "uncertainty":
        explore = {
            "epsilon": float(uncertainty.hold is not None),
            "temperature": uncertainty.temperature,
            "hold": uncertainty.hold or 0.0,
            "random_ties": True,
        }
    explore |= {"new_from": new.first if new else 0, "new_share": new.share if new else 0.0}
    states, numbers = description.states, None
    if isinstance(states, VectorStates):
        layout = _layout(states.layout or Box(states.shape))
        numbers = {"size": states.size, "layout": layout, "bins": states.bins}
        numbers["by_fields"] = states.by_fields
    actions = {"actions": description.actions.count, "action_names": description.actions.names}
    old = {
        "actions": builds.action_counts,
        "by_field": builds.actions_by_field,
        "by_size": {str(size): count for size, count in builds.actions_by_size.items()},
    }
    return {"format": FORMAT, **actions, "numbers": numbers, "builds": old, "explore": explore}


def table_values(table: Table, keys: Iterable[str] | None, with_ranks: bool) -> Json:
    """All rows, or only those."""
    # Copies, since the table may gain rows meanwhile.
    rows = table.rows.copy() if keys is None else {key: table.rows[key] for key in keys}
    ranks = table.ranks.copy() if keys is None else table.ranks
    ranked = {key: list(ranks[key]) for key in rows if key in ranks} if with_ranks else {}
    return {"initial": table.initial, "rows": rows, "ranks": ranked}


def rows_over(table: Table, under: Table, only_changes: bool) -> Json:
    """The rows that make `under` answer as `table` does."""
    old = under.rows.copy()
    rows = dict.fromkeys(old, table.initial) | table.rows
    if only_changes:
        rows = {key: row for key, row in rows.items() if row != old.get(key)}
    return {"initial": table.initial, "rows": rows, "ranks": {}}


def network_values(network: Network) -> Json:
    if network.module is not None:
        raise Invalid(
            "it runs another program's TorchScript, which is code, and a download is data"
        )
    steps: list[Json] = []
    for index, layer in enumerate(network.layers):
        arrays = {name: network.arrays[f"{index}.{name}"] for name in layer.shapes()}
        match layer:
            case layers.Scale():
                steps.append({"op": "scale", **arrays, "bound": layers.INPUT_BOUND})
            case layers.Convolution(image, _, kernel, stride):
                shape = {"image": image, "kernel": kernel, "stride": stride}
                steps.append({"op": "convolution", **arrays, **shape})
            case layers.Channels(frames, pixels, channels):
                places = np.arange(frames * pixels * channels)[None]
                steps.append({"op": "gather", "indices": layer.forward({})(places)[0].tolist()})
            case layers.Norm(size):
                _multiply(steps, np.eye(size) - 1 / size)
                steps.append({"op": "rms_norm", "epsilon": layers.NORM_EPSILON})
            case layers.Dueling(actions):
                _multiply(steps, layer.forward({})(np.eye(actions + 1)).T)
            case _:
                steps.append({"op": layer.__struct_config__.tag, **arrays})
    return {"layers": [{name: _written(one) for name, one in step.items()} for step in steps]}


def _multiply(steps: list[Json], matrix: layers.Array) -> None:
    """Folds it into the last step."""
    if not steps or steps[-1]["op"] != "linear":
        size = matrix.shape[1]
        steps.append({"op": "linear", "weight": np.eye(size), "bias": np.zeros(size)})
    steps[-1] |= {name: matrix @ steps[-1][name] for name in ("weight", "bias")}


def _written(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray)
    return b64encode(value.astype("<f4").tobytes()).decode() if is_array else value


def _layout(layout: Layout) -> Json:
    match layout:
        case Scalar(kind):
            return {"scalar": kind, "edges": layout.edges}
        case OneOf(count, start, names):
            return {"choices": names} if names else {"one_of": count, "start": start}
        case Grid(shape, item):
            return {"shape": shape, "item": _layout(item)}
        case Items(items):
            return {"parts": [[at, _layout(item)] for at, item in enumerate(items)]}
        case Fields(fields, defaults):
            parts = [[name, _layout(field)] for name, field in fields.items()]
            return {"parts": parts, "defaults": defaults}
    return {"size": layout.size}

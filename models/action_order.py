"""Matching two lists of actions by name."""

from msgspec.structs import replace

from .errors import Invalid
from .networks.layers import Dueling, Linear
from .policy import Policy, with_rows
from .spaces import Actions
from .tables.table import Table


def places_in(actions: Actions, wanted: Actions) -> list[int] | None:
    """The index in `actions` of each of `wanted`. None unless it has all of their names."""
    if actions.names is None or wanted.names is None:
        return None
    for spelled in (str, str.casefold):
        index = {spelled(name): place for place, name in enumerate(actions.names)}
        places = [index[one] for one in map(spelled, wanted.names) if one in index]
        if len(index) == actions.count and len(set(places)) == wanted.count:
            return places
    return None


def in_order_of(policy: Policy, wanted: Actions) -> Policy:
    """The same policy with those actions, if it has just their names. Any other is unchanged."""
    description, values = policy.description, policy.values
    places = places_in(description.actions, wanted)
    if places is None or description.actions == wanted or description.actions.count != wanted.count:
        return policy
    if isinstance(values, Table):
        rows = {key: [row[place] for place in places] for key, row in values.rows.items()}
        return with_rows(policy, rows, actions=wanted)
    dueling = isinstance(values.layers[-1], Dueling)
    head = len(values.layers) - 1 - dueling
    if not isinstance(values.layers[head], Linear):
        raise Invalid(
            "only a network that ends with a linear layer can have its actions reordered: "
            f"save it with its outputs in the order {wanted.written()}"
        )
    # A dueling head's first output is the state's value.
    outputs = [0, *(place + 1 for place in places)] if dueling else places
    moved = {name: values.arrays[name][outputs] for name in (f"{head}.weight", f"{head}.bias")}
    description = replace(description, actions=wanted)
    return Policy(description, values.with_arrays(values.arrays | moved), policy.probes)

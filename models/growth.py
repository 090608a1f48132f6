"""Giving a policy more fields, choices, inputs or actions, with every old Q-value kept.

What is new makes no difference at first: a state is valued as it would be with the defaults, a new
choice as the default one, and a new action no higher than the old ones.
"""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import orjson
from msgspec.structs import replace

from .action_order import in_order_of, places_in
from .errors import Invalid
from .files.checks import check_table_size
from .networks.layers import Dueling, Layer, Linear, Scale
from .networks.network import Network, array_shapes
from .policy import Policy, spaces_of, with_rows
from .spaces import Actions, DiscreteStates, VectorStates
from .spaces.cells import cell_values
from .spaces.fields import plainest, states_of
from .spaces.growth import Spaces, Widening, with_defaults
from .spaces.keys import parts_of, state_key, state_of
from .spaces.layouts import Fields
from .tables.table import Rows, Table, collector_paused

# A table gets rows for other values than the defaults while it stays within about this size.
_COPIED_BYTES = 2**24


def grown(policy: Policy, spaces: Spaces) -> Policy:
    """The policy in spaces that cover its own."""
    before = spaces_of(policy.description)
    if not spaces.cover(before):
        raise Invalid("its states or actions are not among those that the policy has now")
    columns = [one.fields and one.fields.columns() for one in (before, spaces)]
    if before == spaces and columns[0] == columns[1]:
        return policy
    if before.states != spaces.states or columns[0] != columns[1]:
        old, new = cast(VectorStates, before.states), cast(VectorStates, spaces.states)
        if isinstance(policy.values, Table):
            with collector_paused():
                policy = with_rows(policy, _wider_rows(policy, old, new), states=new)
        else:
            policy = _with_inputs(policy, policy.values, Widening(old, new))
    if before.actions != spaces.actions:
        policy = _with_actions(policy, spaces.actions)
    sources = (*policy.description.grown_from, before.counts)
    return Policy(replace(policy.description, grown_from=sources), policy.values, policy.probes)


def with_more_inputs(policy: Policy, count: int) -> Policy:
    """They come last. A network ignores them at first; a table's old states get zeros for them."""
    old, values = policy.description.states, policy.values
    if isinstance(values, Table):
        plain = old == DiscreteStates(getattr(old, "grid", None))
        if plain and not any(isinstance(state_of(key), dict) for key in values.rows):
            keys = (state_key([*state, *[0] * count]) for state in map(parts_of, values.rows))
            rows = dict(zip(keys, values.rows.values(), strict=True))
            return with_rows(policy, rows, states=DiscreteStates())
    elif old == VectorStates((size := values.states.size,)):
        return grown(policy, Spaces(VectorStates((size + count,)), policy.description.actions))
    raise Invalid("inputs can be added only to states that are a plain list")


def fitted(policy: Policy, served: Spaces, earlier: list[Spaces]) -> tuple[Policy, Spaces] | None:
    """A file's policy with its actions in the served order, and the spaces that serve both.

    None unless it has the served spaces or earlier ones, or has plainly grown from them.
    """
    own = policy.description.actions
    for spaces in (served, *earlier):
        ordered = in_order_of(policy, spaces.actions)
        if spaces.cover(its := spaces_of(ordered.description)) and its.cover(spaces):
            return ordered, served
    if (places := places_in(own, served.actions)) is not None:
        others = [name for at, name in enumerate(own.labels) if at not in places]
        policy = in_order_of(policy, Actions.of([*served.actions.labels, *others]))
    its = spaces_of(policy.description)
    # A larger count alone could as well be another game's.
    same_states = its.counts[1] == served.counts[1]
    named = (same_states or its.fields) and (its.actions == served.actions or places is not None)
    if not its.cover(served) or not (named or served.counts in policy.description.grown_from):
        return None
    if same_states:
        return policy, replace(its, states=served.states)
    if its.fields and served.fields:
        fields = cast(Fields, with_defaults(its.fields, served.fields))
        its = replace(its, states=states_of(fields, policy.description.tabular))
    return policy, its


def _with_actions(policy: Policy, actions: Actions) -> Policy:
    description, values = policy.description, policy.values
    count = actions.count - description.actions.count
    if isinstance(values, Table):
        check_table_size(len(values.rows) * actions.count)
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
    array_shapes(layers)
    wider = replace(description, actions=actions, layers=tuple(layers))
    return Policy(wider, Network(layers, arrays, values.states), policy.probes)


def _with_inputs(policy: Policy, network: Network, widening: Widening) -> Policy:
    layers, arrays, space = list(network.layers), dict(network.arrays), widening.new
    at = int(isinstance(layers[0], Scale))
    layers[:at] = [Scale(space.size)] * at
    layers[at] = Linear(space.size, outputs := _linear(layers[at]).outputs)
    array_shapes(layers)
    wide = {f"{at}.weight": np.zeros((outputs, space.size), np.float32)}
    if at:
        # A default is then zero to the first layer, whose weights for it stay as they are.
        centre = widening.defaults * network.is_scaled
        wide |= {"0.mean": centre, "0.deviation": np.ones(space.size, np.float32)}
    for name, array in wide.items():
        array[..., widening.places] = arrays[name]
        for new, like in _new_choices(widening) if name != "0.mean" else ():
            array[..., new] = array[..., like]
    description = replace(policy.description, states=space, layers=tuple(layers))
    probes = widening.rows([policy.probes]).tobytes()
    return Policy(description, Network(layers, arrays | wide, space), probes)


def _new_choices(widening: Widening) -> Iterator[tuple[int, int]]:
    """The place of each, and that of the default choice of its field."""
    old, new = widening.old.layout, widening.new.layout
    if not (isinstance(old, Fields) and new):
        return
    usual = np.frombuffer(old.pack(plainest(old) | old.defaults), np.float32)
    like = {
        column.path: int(place)
        for column, place, hot in zip(old.columns(), widening.places, usual, strict=True)
        if hot and column.choice is not None
    }
    columns = new.columns()
    yield from ((at, like[columns[at].path]) for at in widening.new_choices)


def _wider_rows(table: Policy, before: VectorStates, after: VectorStates) -> Rows:
    old, new = cast(Fields, before.layout), cast(Fields, after.layout)
    usual = Widening(before, after)(before.read(plainest(old) | old.defaults))
    cells = orjson.loads(after.fields_key(usual))
    states = [(_with_cells(orjson.loads(key), cells), row) for key, row in table.rows.items()]
    most = _COPIED_BYTES // (len(after.fields_key(usual)) + 9 * table.description.actions.count)
    for name, part in new.fields.items():
        had = cell_values(old.fields[name]) or [] if name in old.fields else [cells[name]]
        others = [value for value in cell_values(part) or () if value not in had]
        alike = [(state, row) for state, row in states if others and state[name] == cells[name]]
        if len(states) + len(others) * len(alike) <= most:
            states += [(state | {name: value}, row) for value in others for state, row in alike]
    return {
        orjson.dumps(state, option=orjson.OPT_SORT_KEYS).decode(): row.copy()
        for state, row in states
    }


def _with_cells(old: Any, usual: Any) -> Any:
    """A key's object, with the fields that only the `usual` one has."""
    if type(usual) is dict and type(old) is dict:
        return usual | {name: _with_cells(cell, usual[name]) for name, cell in old.items()}
    if type(usual) is list and type(old) is list and type(usual[0]) is dict:
        return list(map(_with_cells, old, usual))
    return old


def _linear(layer: Layer) -> Linear:
    if not isinstance(layer, Linear):
        raise Invalid("only a network that begins and ends with linear layers can grow")
    return layer

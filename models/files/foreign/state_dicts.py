"""A state_dict, which has a network's weights but does not say how they are run."""

import re
from collections.abc import Sequence
from typing import Any

from ...errors import Invalid
from ...layers import Arrays
from ...policy import Policy
from . import Reading, ambiguous
from .dueling import Fork, dueling_parts, forks
from .networks import Dense, linear_layers, names_of, network_of, parts_of, policy_from
from .target_copies import is_target, online_network, words


def read(state_dicts: dict[str, Arrays], fields: dict[Any, Any], reading: Reading) -> Policy:
    """A checkpoint's state_dicts by their fields, and all its fields."""
    weights, choice = online_network(state_dicts, reading)
    layers, activation = linear_layers(weights), reading.take("activation")
    if fork := _fork(layers):
        trunk, value, advantage = (names_of(_in_turn(chain)) for chain in fork)
        parts = dueling_parts(fork, activation or "relu")
        layout = (
            f"a dueling state_dict with the trunk {trunk or 'empty'}, the value head {value} "
            f"and the advantage head {advantage}, taken as value + advantage - mean advantage"
        )
    else:
        parts = parts_of(_in_turn(layers), activation or "relu")
        layout = f"a state_dict whose layers run in the order {names_of(layers)}"
    layout += f", with {activation or 'ReLU assumed (see --activation)'} between{choice}"
    return policy_from(network_of(parts), layout, reading, _gamma(fields, reading))


def _in_turn(layers: Sequence[Dense]) -> Sequence[Dense]:
    """Layers are taken to run as they were declared, unless their names speak against it."""
    numbers = [[int(number) for number in re.findall(r"\d+", layer.name)] for layer in layers]
    some_are_targets = len({is_target(layer.name) for layer in layers}) > 1
    if (_is_series(layers) and numbers != sorted(numbers)) or some_are_targets:
        raise Invalid(f"its layers {names_of(layers)} may not run in turn: use torch.jit.save")
    return layers


def _is_series(layers: Sequence[Dense]) -> bool:
    return len({re.sub(r"\d+", "", layer.name) for layer in layers}) <= 1


def _fork(layers: Sequence[Dense]) -> Fork | None:
    """By the shapes, and where layers are equally wide, by what their names share."""
    fitting = list(forks(layers))
    if len(fitting) < 2:
        return fitting[0] if fitting else None
    named = list(filter(_is_named_so, fitting))
    # A series may as well be a head, where the shapes also allow there to be no trunk.
    if len(named) == 1 and (not named[0].trunk or all(fork.trunk for fork in fitting)):
        return named[0]
    raise Invalid(
        f"its layers {names_of(layers)} can be a trunk and two heads in several ways: "
        "use torch.jit.save"
    )


def _is_named_so(fork: Fork) -> bool:
    """Whether each head has a word of its own in all its names, and the trunk is one series."""
    for head, other in ((fork.value, fork.advantage), (fork.advantage, fork.value)):
        shared = set.intersection(*(words(layer.name) for layer in head))
        if not shared.difference(*(words(layer.name) for layer in [*fork.trunk, *other])):
            return False
    return _is_series(fork.trunk)


def _gamma(fields: dict[Any, Any], reading: Reading) -> Any:
    """The checkpoint's own, or else that of the settings in it."""
    # A learning-rate scheduler, which counts epochs, has a `gamma` too.
    inner = [one for one in fields.values() if isinstance(one, dict) and "last_epoch" not in one]
    for holders in ([fields], inner):
        found = {one["gamma"] for one in holders if isinstance(one.get("gamma"), int | float)}
        if len(found) > 1 and reading.take("gamma") is None:
            raise ambiguous(
                "it gives more than one γ", *(f"--gamma {gamma:g}" for gamma in sorted(found))
            )
        if found:
            return found.pop()
    return None

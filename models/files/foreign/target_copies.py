"""Telling the network that plays from the others saved with it, such as its target copy."""

import re
from collections import defaultdict

from ...errors import Invalid
from ...layers import Arrays
from . import Reading, ambiguous
from .networks import under


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)}


def is_target(name: str) -> bool:
    return "target" in name.lower() or "old" in words(name)


def online_network(state_dicts: dict[str, Arrays], reading: Reading) -> tuple[Arrays, str]:
    """Its weights, and what to tell the user of the choice."""
    networks: dict[str, Arrays] = {}
    for field, weights in state_dicts.items():
        copies = _copies(weights) or {"": weights}
        networks |= {f"{field}.{prefix}".strip("."): one for prefix, one in copies.items()}
    if (wanted := reading.take("field")) is None:
        found = [name for name in networks if not is_target(name)] or list(networks)
    else:
        found = [name for name in networks if f"{name}.".startswith(f"{wanted}.")]
        found = [name for name in found if not is_target(name.removeprefix(wanted))] or found
    if not found:
        there = ", ".join(networks) or "one with no name"
        raise Invalid(f"the file has no network {wanted!r}, only {there}", "--field")
    if len(found) > 1:
        raise ambiguous("it holds several networks", *(f"--field {name}" for name in found))
    others = ", ".join(name for name in networks if name != found[0])
    return networks[found[0]], f"; {found[0]} is read, and not {others}" if others else ""


def _copies(weights: Arrays) -> dict[str, Arrays]:
    """By prefix, if the weights are several networks of the same layers."""
    shapes: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
    for name, array in weights.items():
        prefix, dot, rest = name.partition(".")
        if not dot:
            return {}
        shapes[prefix][rest] = array.shape
    (prefix, first), *others = shapes.items()
    if not others:
        inner = _copies(under(weights, f"{prefix}."))
        return {f"{prefix}.{name}": one for name, one in inner.items()}
    # Square layers of one size are an ordinary network's too.
    square = len(set(first.get("weight", ()))) == 1 and not any(map(is_target, shapes))
    if square or any(one != first for _, one in others):
        return {}
    return {prefix: under(weights, f"{prefix}.") for prefix in shapes}

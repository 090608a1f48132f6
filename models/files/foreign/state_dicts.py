"""A state_dict, which has a network's weights but does not say how they are run."""

import io
import pickle
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ...errors import Invalid
from ...networks.layers import Arrays, Dueling
from ...networks.torch_support import require_torch
from ...policy import Policy
from . import Reading, ambiguous
from .networks import (
    Dense,
    Part,
    linear_layers,
    misfit,
    names_of,
    network_of,
    parts_of,
    policy_from,
    under,
)

# Of both heads together. The ways to share them out double with each.
_MOST_HEAD_LAYERS = 8


class Fork(NamedTuple):
    trunk: list[Dense]
    value: list[Dense]
    advantage: list[Dense]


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


def forks(layers: Sequence[Dense]) -> Iterator[Fork]:
    """Every way that the shapes allow. The trunk is declared first; the heads may alternate."""
    for start in range(max(0, len(layers) - _MOST_HEAD_LAYERS), len(layers)):
        trunk, heads = list(layers[:start]), layers[start:]
        for depth in range(1, len(heads)):
            for value in combinations(heads, depth):
                advantage = [one for one in heads if all(one is not other for other in value)]
                if (
                    value[-1].outputs == 1 < advantage[-1].outputs
                    and value[0].inputs == advantage[0].inputs
                    and not (misfit([*trunk, *value]) or misfit(advantage))
                ):
                    yield Fork(trunk, list(value), advantage)


def dueling_parts(fork: Fork, activation: str) -> list[Part]:
    """One chain, in which the heads lie side by side, and the mean advantage is subtracted.

    The weights from one head to the other start at zero, so the values are the same. Learning may
    move them, as it may any other weight.
    """
    depth = max(len(fork.value), len(fork.advantage))
    # Only what a ReLU gave passes through another unchanged.
    if len(fork.value) != len(fork.advantage) and not (activation == "relu" and fork.trunk):
        raise Invalid("its value and advantage heads differ in depth: use torch.jit.save")
    pairs = zip(_deepened(fork.value, depth), _deepened(fork.advantage, depth), strict=True)
    joined = [_side_by_side(*pair, same_inputs=at == 0) for at, pair in enumerate(pairs)]
    return [
        *parts_of([*fork.trunk, *joined], activation),
        (Dueling(fork.advantage[-1].outputs), {}),
    ]


def _deepened(head: list[Dense], depth: int) -> list[Dense]:
    size = head[-1].inputs
    identities = (
        Dense("", np.eye(size, dtype=np.float32), np.zeros(size, np.float32))
        for _ in range(depth - len(head))
    )
    return [*head[:-1], *identities, head[-1]]


def _side_by_side(value: Dense, advantage: Dense, same_inputs: bool) -> Dense:
    upper, lower = value.weight, advantage.weight
    if not same_inputs:
        upper = np.pad(upper, ((0, 0), (0, advantage.inputs)))
        lower = np.pad(lower, ((0, 0), (value.inputs, 0)))
    return Dense("", np.vstack([upper, lower]), np.hstack([value.bias, advantage.bias]))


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


class _NumberType:
    """Stands in for `numpy.dtype`, which can also describe objects, and so pointers."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise pickle.UnpicklingError("a NumPy value that is not a number")
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


def _number(kind: _NumberType, data: bytes) -> Any:
    if type(kind) is not _NumberType:
        raise pickle.UnpicklingError("a NumPy value that is not a number")
    return np.frombuffer(data, kind.order + kind.code).item()


# NumPy's own constructors are never given anything from a file. NumPy 2 renamed `core`.
_STAND_INS: list[Any] = [
    (_NumberType, "numpy.dtype"),
    (_number, "numpy.core.multiarray.scalar"),
    (_number, "numpy._core.multiarray.scalar"),
]
_BROKEN = (RuntimeError, EOFError, LookupError, ValueError, TypeError, AttributeError)


def read_saved(content: bytes) -> tuple[dict[str, Arrays], dict[Any, Any]]:
    """Its state_dicts by their fields, a bare one's being "", and all its fields."""
    require_torch("reading a state_dict")
    saved = _load(content)
    fields = {"": saved} if _is_weights(saved) or not isinstance(saved, dict) else saved
    state_dicts = {
        str(field): {str(name): tensor.detach().float().numpy() for name, tensor in one.items()}
        for field, one in fields.items()
        if _is_weights(one)
    }
    if not state_dicts:
        raise Invalid("there is no state_dict in it")
    return state_dicts, {field: _plain(one) for field, one in fields.items()}


def _load(content: bytes) -> Any:
    import torch

    try:
        with torch.serialization.safe_globals(_STAND_INS):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise Invalid(
            f"it holds a pickled object{f' ({named[1]})' if named else ''}, which can run code, so "
            "qloop never loads it: save only model.state_dict(), or use torch.jit.save"
        ) from None
    except _BROKEN:
        raise Invalid("not a whole torch file") from None


def _is_weights(saved: Any) -> bool:
    import torch

    return isinstance(saved, dict) and bool(saved) and all(map(torch.is_tensor, saved.values()))


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "numel") and value.numel() == 1 else value

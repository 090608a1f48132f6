"""Reading other people's TorchScript modules, from local files only."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ...errors import Invalid
from ...networks.layers import Array, Arrays, Module
from ...networks.local_modules import remember
from ...networks.network import Network
from ...networks.torchscript import agree, learnable_arrays, load_module, mixes_rows, probe_states
from ...policy import Policy
from ...spaces import VectorStates
from . import Reading, ambiguous
from .networks import ACTIVATIONS, Part, linear_layers, network_of, parts_of, policy_from
from .state_dicts import dueling_parts, forks

_USUAL_SIDES = (84, 64, 96, 128, 32)
_FAILURES = (RuntimeError, IndexError, ValueError, torch.jit.Error)


def from_torchscript(content: bytes, reading: Reading, hints: dict[str, Any]) -> Policy:
    module = load_module(content)
    weights = learnable_arrays(module)
    try:
        shape = reading.take("state_shape") or tuple(hints.get("state_shape", ()))
        shape = shape or _state_shape(module, weights)
        probes = probe_states(shape)
        expected = _q_values(module, probes)
    except Invalid:
        for dtype in {one.dtype for one in module.parameters()} - {torch.float32}:
            raise Invalid(f"its weights are {dtype}: save model.float()") from None
        raise
    # What qloop itself wrote, which has hints, always opens.
    if not hints and _is_training(module, probes, expected, weights):
        raise Invalid(
            "it changes from call to call, as dropout and batch norm do while training: "
            "call model.eval() before tracing it"
        )
    alone = np.concatenate([_q_values(module, state[None]) for state in probes])
    for kind, parts in _plain_readings(weights) if len(shape) == 1 else ():
        network = network_of(parts, VectorStates(shape))
        with suppress(ValueError):
            if agree(network.forward(probes), alone):
                layout = f"a {kind} TorchScript module"
                return policy_from(network, layout, reading, hints.get("gamma"))
    frozen = not _can_learn(module, probes[:2])
    shapes = {f"module.{name}": array.shape for name, array in weights.items()}
    layer = Module(remember(content), shape, shapes, frozen)
    arrays = {f"0.module.{name}": array for name, array in weights.items()}
    how = "which is frozen, and cannot learn" if frozen else "run by torch"
    if mixes_rows(module, shape):
        how += ", one state at a time, since it may mix those of a batch"
    network = Network([layer], arrays, VectorStates(shape))
    return policy_from(network, f"a TorchScript module, {how}", reading, hints.get("gamma"))


def _plain_readings(weights: Arrays) -> Iterator[tuple[str, list[Part]]]:
    """Each network of qloop's own layers that these weights could be."""
    with suppress(Invalid):
        layers = linear_layers(weights)
        for activation in ACTIVATIONS:
            with suppress(Invalid):
                yield "fully connected", parts_of(layers, activation)
            for fork in forks(layers):
                with suppress(Invalid):
                    yield "fully connected dueling", dueling_parts(fork, activation)


def _is_training(module: Any, probes: Array, first: Array, weights: Arrays) -> bool:
    """Whether a second call gives other values, or has changed its weights."""
    pairs = [(_q_values(module, probes), first)]
    pairs += [(array, weights[name]) for name, array in learnable_arrays(module).items()]
    return not all(np.allclose(*pair, rtol=1e-4, atol=1e-6, equal_nan=True) for pair in pairs)


def _can_learn(module: Any, states: Array) -> bool:
    """Whether it has 32-bit weights that gradients reach."""
    weights = [one.requires_grad_() for one in module.parameters() if one.dtype == torch.float32]
    with suppress(*_FAILURES):
        torch.autograd.grad(module(torch.tensor(states)).sum(), weights, materialize_grads=True)
        return len(weights) == len(list(module.parameters()))
    return False


def _q_values(module: Any, states: Any) -> Any:
    try:
        with torch.no_grad():
            result = module(torch.tensor(states))  # a copy, which it may overwrite
    except _FAILURES as error:
        cause = str(error).strip().splitlines()[-1]
        raise Invalid(
            f"it fails on a batch of states of shape {list(states.shape[1:])}: {cause}"
        ) from None
    if (
        not torch.is_tensor(result)
        or not result.is_floating_point()
        or result.dim() != 2
        or result.shape[1] < 2
    ):
        raise Invalid(
            "it returns actions, or something else that is not a value for each action; qloop "
            "needs the Q-values to mask, explore and learn: export the network without its argmax"
        )
    if len(result) != len(states):
        raise Invalid("it takes one state at a time: trace it on a batch")
    return result.numpy()


def _state_shape(module: Any, weights: Arrays) -> tuple[int, ...]:
    """TorchScript does not keep its input's shape, so shapes are tried until one fits."""
    for shapes in _shapes_to_try(weights):
        fitting = [shape for shape in shapes if _fits(module, shape)]
        usual = [shape for shape in fitting if len(shape) == 3 and shape[1] in _USUAL_SIDES]
        if len(fitting) == 1 or len(usual) == 1:
            return (usual or fitting)[0]
        if fitting:
            break
    raise ambiguous(
        "the shape of its states cannot be told from it",
        "--state-shape, such as --state-shape 4,84,84",
    )


def _shapes_to_try(weights: Arrays) -> Iterator[list[tuple[int, ...]]]:
    first = next((array for array in weights.values() if array.ndim > 1), None)
    if first is not None and first.ndim == 2:
        yield [first.shape[1:]]
    if first is None or first.ndim == 2:
        yield [(size,) for size in range(1, 513)]
    for channels in [first.shape[1]] if first is not None and first.ndim == 4 else (1, 3, 4):
        yield [(channels, side, side) for side in range(2, 129)]
        yield [(side, side, channels) for side in range(2, 129)]
        yield [(side, side) for side in range(2, 129)]


def _fits(module: Any, shape: tuple[int, ...]) -> bool:
    with suppress(*_FAILURES), torch.no_grad():
        result = module(torch.zeros(2, *shape))
        return not torch.is_tensor(result) or result.dim() == 0 or len(result) == 2
    return False

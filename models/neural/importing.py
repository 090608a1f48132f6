"""Reading other people's TorchScript modules and saved weights, from local files only."""

import io
import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from ..errors import Invalid
from ..files.foreign import Reading, ambiguous
from ..files.foreign.networks import ACTIVATIONS, linear_parts, network_of, policy_from
from ..layers import Arrays, Module
from ..local_modules import remember
from ..network import Network
from ..policy import Policy
from ..spaces import Numbers
from .torchscript import learnable_arrays, load_module

_USUAL_SIDES = (84, 64, 96, 128, 32)
_FAILURES = (RuntimeError, IndexError, ValueError, torch.jit.Error)


def read_weights(content: bytes, reading: Reading) -> Arrays:
    """A state_dict, alone or inside a checkpoint. Only tensors and plain data are unpickled."""
    try:
        saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise Invalid(
            "it is a pickled object, which can run code, so qloop never loads it: save "
            "model.state_dict(), or use torch.jit.save"
        ) from None
    except (RuntimeError, EOFError, KeyError, IndexError, ValueError):
        raise Invalid("not a whole torch file") from None
    if isinstance(saved, dict) and not _is_weights(saved):
        found = [name for name, value in saved.items() if _is_weights(value)]
        found = (
            [reading.field]
            if reading.field in found
            else [n for n in found if "target" not in str(n)] or found
        )
        if len(found) > 1:
            raise ambiguous("it holds several networks", *(f"--field {name}" for name in found))
        saved = saved[found[0]] if found else None
    if not _is_weights(saved):
        raise Invalid("there is no state_dict in it")
    return {str(name): tensor.detach().float().numpy() for name, tensor in saved.items()}


def _is_weights(saved: Any) -> bool:
    return isinstance(saved, dict) and bool(saved) and all(map(torch.is_tensor, saved.values()))


def from_torchscript(content: bytes, reading: Reading, hints: dict[str, Any]) -> Policy:
    module = load_module(content)
    weights = learnable_arrays(module)
    shape = (
        reading.state_shape or tuple(hints.get("state_shape", ())) or _state_shape(module, weights)
    )
    # Small and large, so that a clamp or a squashing that would go unseen near zero shows.
    sizes = np.repeat([0.1, 1, 10, 1000], 64)[:, None]
    probes = (np.random.default_rng(0).normal(size=(len(sizes), math.prod(shape))) * sizes).astype(
        np.float32
    )
    expected = _q_values(module, probes[:: 1 if len(shape) == 1 else 32].reshape(-1, *shape))
    for activation in ACTIVATIONS if len(shape) == 1 else ():
        with suppress(ValueError):
            network = network_of(linear_parts(weights, activation), Numbers(shape))
            gaps = abs(network.forward(probes) - expected).max(axis=1)
            if (gaps <= 1e-4 * abs(expected).max(axis=1) + 1e-6).all():
                return policy_from(
                    network, "a fully connected TorchScript module", reading, hints.get("gamma")
                )
    arrays = {f"module.{name}": array for name, array in weights.items()}
    frozen = not list(module.parameters())
    layer = Module(
        remember(content), shape, {name: array.shape for name, array in arrays.items()}, frozen
    )
    network = Network(
        [layer], {f"0.{name}": array for name, array in arrays.items()}, Numbers(shape)
    )
    layout = (
        "a frozen TorchScript module, which cannot learn"
        if frozen
        else "a TorchScript module, run by torch"
    )
    return policy_from(network, layout, reading, hints.get("gamma"))


def _q_values(module: Any, states: Any) -> Any:
    try:
        with torch.inference_mode():
            result = module(torch.from_numpy(states))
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
            "it returns actions, or something else that is not a value for each action; "
            "qloop needs "
            "the Q-values to mask, explore and learn: export the network without its argmax"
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
    with suppress(*_FAILURES), torch.inference_mode():
        result = module(torch.zeros(2, *shape))
        return not torch.is_tensor(result) or result.dim() == 0 or len(result) == 2
    return False

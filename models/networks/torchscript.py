"""Saving TorchScript, and running other programs' modules."""

import io
import math
import threading
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import Invalid
from .layers import Array, Arrays, Forward, Module
from .local_modules import content_of
from .torch_support import require_foreign_modules


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit")
        yield


def script(module: nn.Module, extra_files: dict[str, bytes]) -> bytes:
    """The module as an archive that runs without qloop."""
    archive = io.BytesIO()
    with _quietly():
        torch.jit.save(torch.jit.script(module), archive, extra_files)
    # torch's debugging records hold the paths of source files, and so the user's name.
    stripped = io.BytesIO()
    with zipfile.ZipFile(archive) as whole, zipfile.ZipFile(stripped, "w") as kept:
        for member in whole.infolist():
            if not member.filename.endswith(".debug_pkl"):
                kept.writestr(zipfile.ZipInfo(member.filename), whole.read(member))
    return stripped.getvalue()


def load_module(content: bytes) -> Any:
    """Runs code from the content, which must be a local file's."""
    require_foreign_modules()
    try:
        with _quietly():
            module = torch.jit.load(io.BytesIO(content), map_location="cpu")  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        raise Invalid(f"torch cannot load it: {str(error).strip().splitlines()[0]}") from None
    return module.eval() if hasattr(module, "training") else module


def learnable_arrays(module: nn.Module) -> Arrays:
    """Copies of its weights and other real-valued state."""
    tensors = module.state_dict().items()
    return {name: one.cpu().numpy().copy() for name, one in tensors if one.dtype == torch.float32}


class Foreign(nn.Module):
    def __init__(self, layer: Module) -> None:
        super().__init__()
        self.module = load_module(content_of(layer.digest))
        self.shape = [-1, *layer.state_shape]
        self.mixes_rows = _mixes_rows(layer.digest, layer.state_shape)

    def forward(self, x: Tensor) -> Tensor:
        if self.mixes_rows:
            return row_by_row(self.module, x.reshape(self.shape))
        # A copy, since the module may overwrite what it is given.
        q_values: Tensor = self.module(x.reshape(self.shape).clone())
        return q_values


@cache
def _mixes_rows(digest: str, shape: tuple[int, ...]) -> bool:
    """Found from the file itself, so that it holds for every stored version that runs it."""
    return mixes_rows(load_module(content_of(digest)), shape)


def torch_forward(layer: Module, arrays: Mapping[str, Array]) -> Forward:
    """All versions of a module share one loaded copy, which takes on each one's weights."""
    shared = _shared.get(layer.digest) or _shared.setdefault(layer.digest, _Shared(Foreign(layer)))

    def forward(x: Array) -> Array:
        with shared.lock, torch.no_grad():
            if shared.arrays is not arrays:
                load_arrays(shared.module, arrays)
                shared.arrays = arrays
            q_values: Array = shared.module(torch.from_numpy(x)).numpy()
        return q_values

    return forward


@dataclass
class _Shared:
    module: nn.Module
    arrays: Mapping[str, Array] | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_shared: dict[str, _Shared] = {}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    # Not strict: a foreign module may also hold counters, which are not weights.
    module.load_state_dict(
        {name: torch.tensor(array) for name, array in arrays.items()}, strict=False
    )


def probe_states(shape: tuple[int, ...]) -> Array:
    """Small and large, so that a clamp or a squashing that would go unseen near zero shows."""
    sizes = np.repeat([0.1, 1, 10, 1000], 64 if len(shape) == 1 else 2)
    drawn = np.random.default_rng(0).normal(size=(len(sizes), math.prod(shape)))
    probes: Array = (drawn * sizes[:, None]).astype(np.float32).reshape(-1, *shape)
    return probes


def agree(q_values: Array, expected: Array) -> bool:
    if q_values.shape != expected.shape:
        return False
    gaps = abs(q_values - expected).max(axis=1)
    return bool((gaps <= 1e-4 * abs(expected).max(axis=1) + 1e-6).all())


def row_by_row(module: Any, states: Tensor) -> Tensor:
    # Copies, since the module may overwrite what it is given.
    return torch.cat([module(state.clone()) for state in torch.split(states, 1)])


def mixes_rows(module: Any, shape: tuple[int, ...]) -> bool:
    """Whether a state's values may depend on the rest of its batch. A NaN leaves that open."""
    states = torch.from_numpy(probe_states(shape))
    with torch.no_grad():
        return not agree(module(states.clone()).numpy(), row_by_row(module, states).numpy())

"""Saving and loading TorchScript, which torch has deprecated and warns of."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import Invalid
from .layers import Arrays


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit")
        yield


class QNetwork(nn.Module):
    """Takes states in their shape or flat, many or one, and gives their Q-values."""

    def __init__(self, layers: nn.Module, size: int) -> None:
        super().__init__()
        self.layers, self.size = layers, size

    def forward(self, states: Tensor) -> Tensor:
        q_values: Tensor = self.layers(states.to(torch.float32).reshape(-1, self.size))
        return q_values[0] if states.dim() == 1 and q_values.size(0) == 1 else q_values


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

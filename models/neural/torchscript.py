"""Everything that touches torch.jit."""

import io
import warnings

import torch
from torch import Tensor, nn

from ..network import Network
from .modules import build


class QNetwork(nn.Module):
    """Takes states in their shape or flat, many or one, and gives their Q-values."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.layers = build(network)
        self.size = network.states.size

    def forward(self, states: Tensor) -> Tensor:
        q_values: Tensor = self.layers(states.to(torch.float32).reshape(-1, self.size))
        return q_values[0] if states.dim() == 1 and q_values.size(0) == 1 else q_values


def script(network: Network, extra_files: dict[str, bytes]) -> bytes:
    """The network as a TorchScript archive that runs without qloop."""
    archive = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit.* deprecated")
        torch.jit.save(torch.jit.script(QNetwork(network).eval()), archive, extra_files)
    return archive.getvalue()

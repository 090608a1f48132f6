"""Finding the scale of inputs that a network has gained, while it learns."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from ..transitions import Transition
from .layers import Linear, Scale
from .network import Network


class NewInputs:
    """They are those with no weights yet. Unscaled, a count of gold would swamp all the others."""

    def __init__(self, network: Network) -> None:
        self._states = network.states
        scaled = [type(layer) for layer in network.layers[:2]] == [Scale, Linear]
        self.places = np.flatnonzero(~network.arrays["1.weight"].any(axis=0) if scaled else [])
        # How far each has been seen from its default.
        self._reach = np.zeros(len(self.places), np.float32)

    def follow(self, transitions: Sequence[Transition], modules: Sequence[nn.Module]) -> None:
        """Widens their scale to take these in, and changes no Q-value."""
        if not (len(self.places) and transitions):
            return
        seen = self._states.stack([step.state + (step.next_state or b"") for step in transitions])
        defaults = modules[0].get_buffer("0.mean").cpu().numpy()[self.places]
        reach = abs(seen[:, self.places] - defaults).max(axis=0)
        for at in np.flatnonzero(reach > np.maximum(2 * self._reach, 1e-6)):
            self._reach[at], place = reach[at], int(self.places[at])
            for module in modules:
                deviation = module.get_buffer("0.deviation")
                with torch.no_grad():
                    module.get_parameter("1.weight")[:, place] *= (
                        float(reach[at]) / deviation[place]
                    )
                deviation[place] = float(reach[at])

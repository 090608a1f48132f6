"""Keeping online learning from ruining a network that already plays well."""

import numpy as np

from .layers import Array
from .network import Network

AGREEMENT = 0.99
PROBES = 2048
_HALVINGS = 12


def probe_states(proven: Network, seen: Array, random: np.random.Generator) -> Array:
    """States to compare networks on: those seen live, made up to number with plausible ones."""
    drawn = random.standard_normal((PROBES - len(seen), proven.states.size), np.float32)
    return np.concatenate([seen, proven.arrays["0.mean"] + drawn * proven.arrays["0.deviation"]])


def small_step(proven: Network, candidate: Network, probes: Array) -> Network:
    """proven + λ (candidate − proven), for the largest λ of 1, ½, ¼, … that changes few actions."""
    actions = proven.forward(probes).argmax(axis=1)
    for halvings in range(_HALVINGS):
        share = np.float32(0.5**halvings)
        blend = proven.with_arrays(
            {
                name: array + share * (candidate.arrays[name] - array)
                for name, array in proven.arrays.items()
            }
        )
        if (blend.forward(probes).argmax(axis=1) == actions).mean() >= AGREEMENT:
            return blend
    return proven

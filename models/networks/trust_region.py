"""Moving a proven network towards a candidate by so little that almost no action changes."""

from typing import cast

import numpy as np

from ..exploration import best_legal
from ..policy import Policy
from ..tables.table import Table
from .layers import Array, Scale
from .network import Network

# Without states from the network's own play, few of those compared on are the ones that matter.
AGREEMENT, BLIND_AGREEMENT = 0.99, 0.999
_SMALLEST = 2.0**-16
_PROBES = 2048
_PROBE_BYTES = 2**18


def probe_count(network: Network | Table) -> int:
    """How many states to compare on: fewer where each is large or dear, and none for a table."""
    if isinstance(network, Table):
        return 0
    return max(
        16, min(_PROBES, _PROBE_BYTES // network.states.size, 10**9 // network.multiplications)
    )


def typical_states(policy: Policy, random: np.random.Generator) -> Array:
    """States that the network must go on handling, whatever is sent to it from now on."""
    network = cast(Network, policy.values)
    if policy.probes:
        return network.states.stack([policy.probes])
    drawn = random.standard_normal((probe_count(network), network.states.size), np.float32)
    if network.layers and isinstance(network.layers[0], Scale):
        return network.arrays["0.mean"] + drawn * network.arrays["0.deviation"]
    return drawn


class TrustRegion:
    def __init__(self, proven: Network, typical: Array, agreement: float = AGREEMENT) -> None:
        self._agreement = agreement
        self.proven, self.typical = proven, typical
        self._typical_values = proven.forward(typical)
        self._share = 1.0

    def towards(self, candidate: Network, recent: Array, illegal: Array) -> Network:
        """proven + λ (candidate − proven), halving λ until it agrees with `proven`.

        It must agree on the typical states and on the recent ones, each by themselves, and among
        the legal actions. The typical states have no masks, so they borrow the recent ones'.
        """
        borrowed = np.resize(illegal, self._typical_values.shape)
        checks = (
            (self.typical, borrowed, best_legal(self._typical_values, borrowed)),
            (recent, illegal, best_legal(self.proven.forward(recent), illegal)),
        )
        self._share = min(1.0, 2 * self._share)
        while True:
            share = np.float32(self._share)
            blend = self.proven.with_arrays(
                {
                    name: array + share * (candidate.arrays[name] - array)
                    for name, array in self.proven.arrays.items()
                }
            )
            if all(
                np.mean(best_legal(blend.forward(states), ruled_out) == actions) >= self._agreement
                for states, ruled_out, actions in checks
            ):
                return blend
            if self._share <= _SMALLEST:
                return self.proven
            self._share /= 2


def trust_region(proven: Policy, random: np.random.Generator) -> TrustRegion:
    agreement = AGREEMENT if proven.probes else BLIND_AGREEMENT
    return TrustRegion(cast(Network, proven.values), typical_states(proven, random), agreement)

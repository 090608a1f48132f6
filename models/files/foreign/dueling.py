"""Linear layers that fork into a value head and an advantage head."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...errors import Invalid
from ...layers import Dueling
from .networks import Dense, Part, misfit, parts_of

# Of both heads together. The ways to share them out double with each.
_MOST_HEAD_LAYERS = 8


class Fork(NamedTuple):
    trunk: list[Dense]
    value: list[Dense]
    advantage: list[Dense]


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

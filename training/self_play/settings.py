"""The settings that only self-play has, and its defaults for the others."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ...models.networks.architecture import image_shape
from ...models.spaces import VectorStates

# The most cells on a side of what is taken for a board rather than a picture.
_LARGEST_BOARD = 19


class SelfPlay(msgspec.Struct, frozen=True, kw_only=True):
    opening: Annotated[
        int, Meta(ge=0, le=1000, description="The most random moves that a game starts with.")
    ] = 4
    temperature: Annotated[
        float,
        Meta(ge=0, le=100, description="How much worse, in largest rewards, a tried move may be."),
    ] = 0.1
    negamax: Annotated[
        bool, Meta(description="For a network: a move is worth what the opponent then loses.")
    ] = False


TABLE_DEFAULTS = {"steps": 400_000, "players": 64, "gamma": 0.9, "alpha_final": 0.05}


def network_defaults(states: VectorStates) -> dict[str, Any]:
    defaults = {
        "steps": 300_000,
        "players": 64,
        "learn_every": 512,
        "gamma": 0.9,
        "hidden": [128, 128],
        "batch_size": 256,
        "updates_per_transition": 1 / 64,
        "learning_rate": 2e-3,
        "annealing": 0.95,
        "n_step": 3,
        "double": False,
        "replay": 100_000,
        "warm_up": 2048,
        "average_rate": 0.3,
        "epsilon_steps": 20_000,
        "normalize_values": True,
    }
    if image := image_shape(states):
        # Planes of marks need no scale, and a cell that is seldom used would get a wild one.
        defaults |= {"steps": 1_700_000} | ({"scaling_steps": 0} if states.dtype != "uint8" else {})
        if max(image[1:3]) <= _LARGEST_BOARD:
            defaults["convolutions"] = [[64, 4, 1]]
    return defaults

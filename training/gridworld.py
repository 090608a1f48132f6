"""GridWorld-v0: walk to the goal, and stay out of the pit.

. . . . .      States are the cells, numbered row by row from the top left.
. . . . .      Reaching G ends the episode with +1, and P with −1; other steps give 0.
. . P . .      A step into the edge stays where it is. Episodes start on a random free cell.
. . . . .
. . . . G
"""

from typing import Any

import gymnasium
from gymnasium.spaces import Discrete

SIDE = 5
ENDINGS = {24: 1.0, 12: -1.0}
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def _moved(cell: int, down: int, right: int) -> int:
    row, column = divmod(cell, SIDE)
    return min(max(row + down, 0), SIDE - 1) * SIDE + min(max(column + right, 0), SIDE - 1)


class GridWorld(gymnasium.Env[int, int]):
    action_names = tuple(MOVES)
    nrow = ncol = SIDE

    def __init__(self) -> None:
        self.observation_space: Any = Discrete(SIDE * SIDE)
        self.action_space: Any = Discrete(len(MOVES))
        self.starts = [cell for cell in range(SIDE * SIDE) if cell not in ENDINGS]
        self.leads_to = [
            [_moved(cell, *move) for move in MOVES.values()] for cell in range(SIDE**2)
        ]
        self.cell = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = self.starts[self.np_random.integers(len(self.starts))]
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.cell = cell = self.leads_to[self.cell][action]
        return cell, ENDINGS.get(cell, 0.0), cell in ENDINGS, False, {}

"""Atari games as DQN is usually given them: grey, 84 by 84, and every fourth frame."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..models.errors import Invalid

# The environment option that asks for it. A policy's file keeps its options, and so records it.
PREPROCESSING = "atari_preprocessing"
# ale-py's own options for what the preprocessing decides.
_REPLACED = ("obs_type", "frameskip", "sound_obs")
_SIDE, _SKIP, _MOST_NOOPS = 84, 4, 30


def is_atari(environment_id: str) -> bool:
    """Whether ale-py has registered that id, which may name a module and may lack its version."""
    name = environment_id.rpartition(":")[2]
    return any(
        spec.entry_point == "ale_py.env:AtariEnv" and name in (known, known.rpartition("-")[0])
        for known, spec in gymnasium.registry.items()
    )


def with_preprocessing(options: dict[str, Any]) -> dict[str, Any]:
    """The options of a new run, unless they say themselves what the game is to show."""
    return options if options.keys() & _REPLACED else {PREPROCESSING: True} | options


def raw_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those for the game that is to be wrapped in `Preprocessed`."""
    for name in sorted(options.keys() & _REPLACED):
        raise Invalid(f"has no effect, since env.{PREPROCESSING} is true", f"env.{name}")
    return options | {"obs_type": "grayscale", "frameskip": 1}


class Preprocessed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """What gymnasium's AtariPreprocessing gives by default, with no need for OpenCV.

    It drives the emulator itself, since only two of a step's four screens are looked at.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        game: Any = env.unwrapped
        if not hasattr(game, "ale"):
            raise Invalid("this is no Atari game", f"env.{PREPROCESSING}")
        if not isinstance(env.action_space, spaces.Discrete):
            raise Invalid("Q-learning needs the game's own list of actions", "env.continuous")
        super().__init__(game)
        self.observation_space = spaces.Box(0, 255, (_SIDE, _SIDE), np.uint8)
        self.action_names = [name.lower() for name in game.get_action_meanings()]
        self._ale = ale = game.ale
        every = ale.getLegalActionSet()
        whole = len(self.action_names) == len(every)
        self._actions, self._noop = every if whole else ale.getMinimalActionSet(), every[0]
        rows, columns = ale.getScreenDims()
        self._screens = np.zeros((2, rows, columns), np.uint8)
        self._down, self._across = _area_weights(rows), _area_weights(columns).T.copy()

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """The game waits a random time, so that no two start alike."""
        self.env.reset(**arguments)
        for _ in range(self.np_random.integers(1, _MOST_NOOPS + 1)):
            self._ale.act(self._noop)
            if self._ale.game_over():
                self._ale.reset_game()
        for screen in self._screens:
            self._ale.getScreenGrayscale(screen)
        return self._observation(), {}

    def step(self, action: int) -> Any:
        ale, reward = self._ale, 0
        for frames_left in reversed(range(_SKIP)):
            reward += ale.act(self._actions[action])  # does nothing once the game is over
            if frames_left < len(self._screens):
                ale.getScreenGrayscale(self._screens[frames_left])
        terminated = ale.game_over(with_truncation=False)
        return self._observation(), reward, terminated, ale.game_truncated(), {}

    def _observation(self) -> NDArray[np.uint8]:
        """The brighter of two screens, since some games draw a sprite only on every other."""
        screen = np.maximum(*self._screens).astype(np.float32)
        small: NDArray[np.uint8] = np.rint(self._down @ screen @ self._across).astype(np.uint8)
        return small


def _area_weights(pixels: int) -> NDArray[np.float32]:
    """For each new pixel along a side, the share of it that each of the old ones covers."""
    edges, old = np.linspace(0, pixels, _SIDE + 1)[:, None], np.arange(pixels)
    overlap = np.minimum(edges[1:], old + 1) - np.maximum(edges[:-1], old)
    weights: NDArray[np.float32] = (overlap.clip(0) * _SIDE / pixels).astype(np.float32)
    return weights

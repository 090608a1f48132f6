"""Making gymnasium environments, and playing one."""

import atexit
import gc
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from importlib import import_module, metadata, util
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import (
    FilterObservation,
    FrameStackObservation,
    OrderEnforcing,
    TimeLimit,
    TransformObservation,
)

from ..models.errors import Invalid
from ..models.spaces import Mask
from .atari import PREPROCESSING, Preprocessed, raw_options
from .gridworld import GridWorld

Env = gymnasium.Env[Any, Any]

# For an environment with no limit of its own, where a poor policy would walk in circles for ever.
DEFAULT_STEP_LIMIT = 1000
_NUMERIC = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)
# How the ids of well-known packages look, each one's module, and what pip calls it.
_PACKAGES = {
    r"ALE/|\w+NoFrameskip-": ("ale_py", '"qloop[atari]"'),
    r"MinAtar/": ("minatar", "minatar"),
    r"MiniGrid-|BabyAI-": ("minigrid", "minigrid"),
}

gymnasium.register("GridWorld-v0", GridWorld, max_episode_steps=100)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Environment:
    """Which environment to make, and how."""

    # A gymnasium id, or `module:id` where importing the module registers that id.
    id: str
    options: dict[str, Any] = field(default_factory=dict)
    frames: int = 1
    # For a network: leave out a Dict's fields that are not numbers, such as a mission in words.
    numbers_only: bool = False
    # For a policy that has the actions in another order: each one's place in the environment's.
    action_places: tuple[int, ...] = ()

    def make(self) -> Env:
        options = dict(self.options)
        preprocessed = options.pop(PREPROCESSING, False)
        if type(preprocessed) is not bool:
            raise Invalid("expected true or false", f"env.{PREPROCESSING}")
        env = _registered(self.id, raw_options(options) if preprocessed else options)
        limit = env.spec and env.spec.max_episode_steps
        if preprocessed:  # the emulator has a limit of its own, of half an hour's play
            env = TimeLimit(Preprocessed(env), limit) if limit else Preprocessed(env)
        elif limit is None:
            env = TimeLimit(env, DEFAULT_STEP_LIMIT)
        atexit.register(env.close)
        if "ale_py" in sys.modules:
            # Loading the learner freezes what exists, and ale-py lists whatever is never freed.
            atexit.register(gc.unfreeze)
        if self.numbers_only and isinstance(space := env.observation_space, spaces.Dict):
            kept = [name for name, part in space.items() if _has_numbers(part)]
            env = FilterObservation(env, kept) if 0 < len(kept) < len(space) else env
        if self.action_places:
            env = _Reordered(env, self.action_places)
        if self.frames == 1:
            return env
        # The stack keeps what it is given, and some environments draw into one array.
        copying: Env = TransformObservation(env, deepcopy, env.observation_space)
        return FrameStackObservation(copying, self.frames)


def look_in_current_folder() -> None:
    """So that a user's own module can be imported."""
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))


def _registered(environment_id: str, options: dict[str, Any]) -> Env:
    """The environment as gymnasium makes it, or an error that says why it cannot."""
    own = ":" in environment_id
    if own:
        look_in_current_folder()
    failures = [] if own else register_installed(environment_id)
    try:
        with warnings.catch_warnings(action="ignore"):
            env = gymnasium.make(environment_id, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, KeyError) as error:
        advice = []
        if isinstance(error, gymnasium.error.UnregisteredEnv) and not own:
            advice = [*failures, _where_to_find(environment_id)]
        if isinstance(error, ModuleNotFoundError) and own:
            advice = [f"The current folder is {Path.cwd()}."]
        cause = " ".join([str(error), *advice])
        raise Invalid(f"cannot make the environment {environment_id}: {cause}") from None
    if type(env) is TimeLimit and type(env.env) is OrderEnforcing:
        env.env = env.env.env  # `Game` always resets first, and each wrapper costs time
    return env


def _where_to_find(environment_id: str) -> str:
    for pattern, (module, package) in _PACKAGES.items():
        if re.match(pattern, environment_id) and not util.find_spec(module):
            return f"It comes with a package: pip install {package}"
    return f"If it is your own, name it as MODULE:{environment_id}."


class _Reordered(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Takes actions, and gives masks, in a policy's order."""

    def __init__(self, env: Env, places: tuple[int, ...]) -> None:
        super().__init__(env)
        self._places, self._first = places, int(getattr(env.action_space, "start", 0))

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return observation, self._masked(info)

    def step(self, action: int) -> Any:
        *outcome, info = self.env.step(self._places[action - self._first] + self._first)
        return *outcome, self._masked(info)

    def _masked(self, info: dict[str, Any]) -> dict[str, Any]:
        if "action_mask" not in info:
            return info
        return info | {"action_mask": [bool(info["action_mask"][at]) for at in self._places]}


def _has_numbers(space: spaces.Space[Any]) -> bool:
    return isinstance(space, (*_NUMERIC, spaces.Tuple, spaces.Dict))


def environment_for(
    wanted: str | None, trained_on: str | None, options: dict[str, Any], frames: int, kind: str
) -> Environment:
    """The environment to try a policy in: the one it was trained on, unless another is wanted."""
    if wanted is None:
        if trained_on is None:
            raise Invalid("the policy does not name an environment: give one with --env")
        if ":" in trained_on:
            # A name that came from a file or from the network is never imported unasked.
            raise Invalid(
                f"its environment imports a module: if you trust it, add --env {trained_on}"
            )
        wanted = trained_on
    if wanted != trained_on:  # the options were another game's, but it must look as that one did
        options = {PREPROCESSING: True} if options.get(PREPROCESSING) else {}
    return Environment(wanted, options, frames, kind == "dqn")


class Game:
    """One environment in play, with its state and legal actions as a policy takes them."""

    __slots__ = ("_first_action", "_read", "_step", "env", "mask", "score", "state")

    def __init__(self, env: Env, read: Callable[[Any], Any]) -> None:
        self.env, self._step, self._read = env, env.step, read
        self._first_action = int(getattr(env.action_space, "start", 0))
        self.state: Any = None
        self.mask: Mask | None = None
        self.score = 0.0

    def reset(self, seed: int | None = None) -> None:
        try:
            observation, info = self.env.reset(seed=seed)
        except (TypeError, ValueError) as error:
            _refuse_old_interface(error)
            raise
        self.state, self.score = self._read(observation), 0.0
        self.mask = _mask(info["action_mask"], over=False) if "action_mask" in info else None

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Returns the reward, and whether the episode was terminated or truncated."""
        action += self._first_action
        try:
            observation, reward, terminated, truncated, info = self._step(action)
        except (TypeError, ValueError) as error:
            _refuse_old_interface(error)
            raise
        self.state = self._read(observation)
        self.mask = None
        if "action_mask" in info:
            self.mask = _mask(info["action_mask"], terminated or truncated)
        reward = float(reward)
        self.score += reward
        return reward, bool(terminated), bool(truncated)


def _refuse_old_interface(error: Exception) -> None:
    """It shows where the environment is called. An error from within is the game's own."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    calling = frame.f_globals.get("__name__", "").startswith(("gymnasium.", __name__))
    if calling and re.search(r"unpack|keyword argument '(seed|options)'", str(error)):
        raise Invalid(
            f"the environment does not have gymnasium's interface ({error}): "
            "reset(self, *, seed=None, options=None) must return (observation, info), and "
            "step(self, action) must return (observation, reward, terminated, truncated, info)"
        ) from None


def _mask(flags: Any, over: bool) -> Mask | None:
    mask: Mask = flags.tolist() if type(flags) is np.ndarray else list(flags)
    if any(mask):
        return mask
    if not over:
        raise Invalid("the environment's action_mask allows nothing, yet the episode goes on")
    return None


def register_installed(environment_id: str) -> list[str]:
    """Imports such packages until one has registered the id. Returns why any of them failed.

    Which packages qualify depends only on what is installed. The id, which may come from a file
    or the network, decides only their order.
    """
    failures: list[str] = []
    if _is_registered(environment_id):
        return failures
    family = _plain(re.split("[-/]", environment_id)[0])
    for module, function in sorted(set(_families()), key=lambda f: (family not in _plain(f[0]), f)):
        try:
            # Some greet on import, which would spoil a command's JSON.
            with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
                imported = import_module(module)
                if function and not _is_registered(environment_id):
                    getattr(imported, function)()
        except Exception as error:  # one broken package must not hide the others
            failures.append(f"{module} is installed, but fails on import: {error}.")
        if _is_registered(environment_id):
            return []
    return failures


def _is_registered(environment_id: str) -> bool:
    """gymnasium takes an id without a version for the latest."""
    known = gymnasium.registry
    return environment_id in known or any(one.startswith(f"{environment_id}-v") for one in known)


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _families() -> Iterator[tuple[str, str]]:
    """Each one's module, and the function to call if importing it is not enough."""
    for package in metadata.distributions():
        declared = [one for one in package.entry_points if one.group.startswith("gymnasium.envs")]
        if declared:
            yield from ((one.module, one.attr or "") for one in declared)
        elif any(re.match(r"gymnasium(?![\w-])", need, re.I) for need in package.requires or ()):
            yield from ((module, "") for module in _modules(package) if _registers(module))


def _modules(package: metadata.Distribution) -> set[str]:
    """An editable install lists none of its source, so its name is tried too."""
    folders = {file.parts[0] for file in package.files or () if file.parts[1:] == ("__init__.py",)}
    return folders | {package.name.lower().replace("-", "_")}


def _registers(module: str) -> bool:
    """Read, not run: most packages that need gymnasium only use it, and are slow to import."""
    with suppress(OSError):
        if module.isidentifier() and (spec := util.find_spec(module)) and spec.origin:
            source = Path(spec.origin).read_bytes()
            return bool(re.search(rb"\bregister\w*\(", source) and re.search(rb"gym|env", source))
    return False

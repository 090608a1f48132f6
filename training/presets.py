"""What known environments change from the general defaults."""

import tomllib
from pathlib import Path
from typing import Any

from ..models.errors import Invalid
from .atari import PREPROCESSING, is_atari, with_preprocessing
from .environments import Environment, register_installed


def default_options(environment_id: str, kind: str, options: dict[str, Any]) -> dict[str, Any]:
    """The environment's options for a new run: a network gets an Atari game preprocessed."""
    if ":" not in environment_id or environment_id.startswith("ale_py:"):
        register_installed(environment_id.removeprefix("ale_py:"))
    if is_atari(environment_id):
        return with_preprocessing(options) if kind == "dqn" else options
    if PREPROCESSING in options:
        raise Invalid(f"{environment_id} is no Atari game", f"env.{PREPROCESSING}")
    return options


def as_it_ran(environment_id: str, kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A run's recorded settings. One from qloop 0.3 had no preprocessing, and does not say so."""
    options = settings.get("env", {})
    if default_options(environment_id, kind, options) == options:
        return settings
    return settings | {"env": options | {PREPROCESSING: False}}


def preset_for(environment: Environment) -> dict[str, dict[str, Any]]:
    """Settings by kind of policy: those of the environment's family, and over them its own."""
    presets = tomllib.loads(Path(__file__).with_name("presets.toml").read_text("utf-8"))
    name = "Atari" if environment.options.get(PREPROCESSING) else environment.id.partition("/")[0]
    family, own = presets.get(name, {}), presets.get(environment.id, {})
    return {kind: family.get(kind, {}) | own.get(kind, {}) for kind in family | own}

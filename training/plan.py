"""What a run is to do: defaults that follow from the spaces, then a preset, then the user."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import msgspec

from ..models.errors import Invalid, unknown_name
from ..models.hyperparameters import BLANK_TABLE, NetworkLearning, TableLearning, changed
from ..models.networks.architecture import Architecture, image_shape
from ..models.policy import Policy
from .environments import Env, Environment
from .initial_policy import inherited_settings
from .presets import default_options, preset_for
from .remedies import refuse_large_images, refuse_unusable
from .self_play import settings as self_play_settings
from .self_play.games import is_game
from .self_play.one_side import GameEnvironment, game_if_any
from .self_play.settings import SelfPlay
from .self_play.survey import suits_negamax, usual_opening
from .settings import NetworkRun, Run, TableRun
from .spaces import has_real_numbers, network_states


@dataclass(frozen=True)
class TablePlan:
    environment: Environment
    run: TableRun
    learning: TableLearning
    # Whether the states have real numbers, which a table puts in bins.
    binned: bool
    self_play: SelfPlay | None = None

    @property
    def parts(self) -> list[msgspec.Struct]:
        return [part for part in (self.run, self.self_play, self.learning) if part]

    def learning_at(self, progress: float) -> TableLearning:
        """The settings once that share of the run is done."""
        first, last = self.learning.alpha, self.run.alpha_final
        alpha = first ** (1 - progress) * min(first, last) ** progress
        return msgspec.structs.replace(self.learning, alpha=alpha)


@dataclass(frozen=True)
class NetworkPlan:
    environment: Environment
    run: NetworkRun
    learning: NetworkLearning
    # None for a run that starts from a network.
    design: Architecture | None
    self_play: SelfPlay | None = None

    @property
    def parts(self) -> list[msgspec.Struct]:
        return [part for part in (self.run, self.self_play, self.learning, self.design) if part]

    def learning_at(self, progress: float) -> NetworkLearning:
        rate = self.learning.learning_rate * (1 - progress * self.run.annealing)
        return msgspec.structs.replace(self.learning, learning_rate=rate)


Plan = TablePlan | NetworkPlan

# Where a setting belongs, for when it is given to another kind of run.
_PLACES = {
    "training on an environment": ("env", *Run.__struct_fields__),
    "a table trained on an environment": ("alpha_final", "bins", "replay_updates"),
    "a network trained on an environment": ("frames", "device", "annealing"),
    "self-play": SelfPlay.__struct_fields__,
    "a new network": Architecture.__struct_fields__,
    "a table": TableLearning.__struct_fields__,
    "a network, or a table trained on an environment": ("replay",),
    "a network": NetworkLearning.__struct_fields__,
    "training with --from": ("actions",),
}


def plan_for(
    environment_id: str, kind: str, chosen: Mapping[str, Any], init: Policy | None = None
) -> Plan:
    """`chosen` has settings by name, and the environment's keyword arguments under `env`."""
    chosen = dict(chosen)
    options = chosen.pop("env", {})
    if not isinstance(options, dict):
        raise Invalid("expected the environment's keyword arguments, as in env.NAME=VALUE", "env")
    if init and init.description.environment == environment_id:
        options = init.description.environment_options | options
    elif not is_game(environment_id):
        options = default_options(environment_id, kind, options)
    environment = game_if_any(Environment(environment_id, options, numbers_only=kind == "dqn"))
    env = environment.make()
    refuse_unusable(env, kind)
    preset, game = preset_for(environment), None
    if isinstance(environment, GameEnvironment):
        negamax = kind == "dqn" and suits_negamax(environment)
        game = SelfPlay(opening=usual_opening(environment), negamax=negamax)
    if kind == "table":
        run, learning, game = _table_settings(env, preset, chosen, game, init)
        return TablePlan(environment, run, learning, has_real_numbers(env.observation_space), game)
    run, learning, design, game = _network_settings(env, preset, chosen, game, init)
    if design:
        refuse_large_images(env, run.frames, design)
    return NetworkPlan(replace(environment, frames=run.frames), run, learning, design, game)


def _network_settings(
    env: Env,
    preset: dict[str, Any],
    chosen: Mapping[str, Any],
    game: SelfPlay | None,
    init: Policy | None,
) -> list[Any]:
    if chosen.get("exploration", "epsilon") != "epsilon":
        raise Invalid(
            "a network is trained with epsilon; uncertainty is for when served", "exploration"
        )
    if game:
        defaults = self_play_settings.network_defaults(network_states(env))
        steps = applied([Run()], [_only(layer, "steps") for layer in (defaults, chosen)])[0].steps
        defaults["evaluate_every"] = math.ceil(steps / 20)
    else:
        defaults = _network_defaults(env)
    run, learning, design, game = applied(
        [NetworkRun(), NetworkLearning(), Architecture(), game], [defaults, preset.get("dqn", {})]
    )
    layers = [inherited_settings(init, chosen, learning), chosen]
    return applied([run, learning, None if init else design, game], layers)


def _table_settings(
    env: Env,
    preset: dict[str, Any],
    chosen: Mapping[str, Any],
    game: SelfPlay | None,
    init: Policy | None,
) -> list[Any]:
    binned = has_real_numbers(env.observation_space)
    # Bins hide part of the state, and where steps are free, many updates do better than a model.
    # So they do against an opponent that keeps changing.
    usual = TableLearning() if binned or game else BLANK_TABLE
    algo = changed(usual, _only(chosen, "algo", "alpha")).algo
    # Without bins a table can be exact, so it takes all its steps and has no "good enough".
    layers = [_threshold(env) if binned else {}]
    layers.append(self_play_settings.TABLE_DEFAULTS if game else preset.get("table", {}))
    if algo == "planning":
        layers.insert(0, {"steps": 100_000, "learn_every": 256})
    else:
        # Given alone, alpha stays constant.
        final = {"alpha_final": chosen["alpha"]} if "alpha" in chosen else {}
        layers += [final, preset.get("textbook", {})]
    steps = applied([TableRun()], [_only(layer, "steps") for layer in (*layers, chosen)])[0].steps
    learning = TableLearning(
        algo=algo,
        exploration="uncertainty" if algo == "planning" else "epsilon",
        alpha=0.5,
        epsilon_steps=math.ceil(steps * 0.8),
        epsilon_floor=0.1,
    )
    parts = applied([TableRun(evaluate_every=math.ceil(steps / 10)), learning, game], layers)
    return applied(parts, [inherited_settings(init, chosen, parts[1]), chosen])


def _network_defaults(env: Env) -> dict[str, Any]:
    defaults = {
        "replay": 100_000,
        "warm_up": 2048,
        "hold": 31,
        "average_rate": 0.3,
        **_threshold(env),
    }
    states = network_states(env)
    if image_shape(states) is None:
        return defaults
    images = {
        "batch_size": 32,
        "scaling_steps": 0,
        "hold": 4,
        "hidden": [128],
        "learning_rate": 1e-3,
    }
    if states.size > 5000:
        images |= {"hidden": [512], "learning_rate": 2.5e-4, "epsilon_steps": 100_000}
    return defaults | images | {"frames": 4 if states.dtype == "uint8" else 1}


def _threshold(env: Env) -> dict[str, Any]:
    known = env.spec and env.spec.reward_threshold
    return {} if known is None else {"target": known}


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in names}


def applied(parts: list[Any], layers: Sequence[Mapping[str, Any]]) -> list[Any]:
    """The groups of settings, with each layer of changes made in turn. A group may be None."""
    known = [name for part in parts if part for name in part.__struct_fields__]
    for layer in layers:
        for name in layer.keys() - known:
            for place in (place for place, names in _PLACES.items() if name in names):
                raise Invalid(f"has no effect here: it is a setting for {place}", name)
            raise Invalid(unknown_name("setting", name, known))
        parts = [part and changed(part, _only(layer, *part.__struct_fields__)) for part in parts]
    return parts


def settings_of(plan: Plan) -> dict[str, Any]:
    """Every setting, in the form that `plan_for` takes."""
    return values_of(plan.parts) | {"env": plan.environment.options}


def values_of(parts: Sequence[msgspec.Struct]) -> dict[str, Any]:
    return {name: value for part in parts for name, value in msgspec.structs.asdict(part).items()}


def as_toml(plan: Plan) -> str:
    """Every setting with its meaning, as a file for `--config`."""
    lines = ["", "[env]".ljust(32) + " # The environment's keyword arguments."]
    lines += [f"{name} = {_toml(value)}" for name, value in plan.environment.options.items()]
    return explained(plan.parts) + "\n".join(lines) + "\n"


def explained(parts: Sequence[msgspec.Struct]) -> str:
    """A line of TOML for each setting in these groups."""
    lines = []
    for part in parts:
        for field in msgspec.structs.fields(part):
            value, meaning = getattr(part, field.name), get_args(field.type)[-1].description
            setting = f"# {field.name} =" if value is None else f"{field.name} = {_toml(value)}"
            lines.append(f"{setting:32} # {meaning}\n")
    return "".join(lines)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return repr(value) if type(value) is float else json.dumps(value, ensure_ascii=False)

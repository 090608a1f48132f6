"""Refusing the settings that would have no effect on a run."""

from collections.abc import Callable, Mapping
from typing import Any

from ..models.errors import Invalid

Settings = Mapping[str, Any]
# For each setting that has no effect: why not.
Reasons = dict[str, str]

_PLANS = "algo is planning, which solves all that it has seen; it is for --algo q-learning"


def refuse_unused(
    resolve: Callable[[Settings], tuple[Settings, Reasons]], filed: Settings, typed: Settings
) -> None:
    """`resolve` gives every setting of the run that some choices lead to, and the unused ones.

    A file may list every setting, so it answers only for those that it changes in vain by itself.
    """
    unused = resolve({**filed, **typed})[1]
    vain = typed.keys() & unused.keys()
    if listed := filed.keys() & unused.keys():
        values, unused_alone = resolve(filed)
        usual = resolve({name: filed[name] for name in filed.keys() - listed})[0]
        vain |= {name for name in listed & unused_alone.keys() if values[name] != usual[name]}
    for name in sorted(vain):
        raise Invalid(f"has no effect, since {unused[name]}", name)


def unused_online(settings: Settings, binned: bool) -> Reasons:
    unused, epsilon = unused_anywhere(settings), settings["epsilon"]
    if settings["exploration"] == "uncertainty":
        schedule = [name for name in settings if name.startswith("epsilon")]
        unused |= dict.fromkeys([*schedule, "hold"], "exploration goes by uncertainty, not epsilon")
    elif settings["epsilon_decay"] == "constant":
        unused |= dict.fromkeys(["epsilon_floor", "epsilon_steps"], "epsilon_decay is constant")
    elif (floor := settings["epsilon_floor"]) >= epsilon:
        reason = f"epsilon cannot fall from {epsilon:g} to an epsilon_floor of {floor:g}"
        unused |= dict.fromkeys(["epsilon_decay", "epsilon_steps"], reason)
        if floor > epsilon:
            unused["epsilon_floor"] = reason
    if "opening" in settings:
        unused["hold"] = "self-play holds no move"
        unused["target"] = "no return marks the end of self-play: give --steps"
    if not epsilon:
        unused["hold"] = "epsilon is 0, so no action is random"
    if settings["evaluate_every"] > settings["steps"]:
        unused["target"] = "the run ends before its first evaluation: lower evaluate_every"
    if "alpha" in settings:
        unused["negamax"] = "a table learns from each side's own turns"
        if not binned:
            unused["bins"] = "this environment's states have no real numbers"
        if not settings["replay"]:
            unused["replay_updates"] = "replay is 0"
        if settings["alpha_final"] > settings["alpha"]:
            unused["alpha_final"] = f"alpha only falls, and starts at {settings['alpha']:g}"
    if settings.get("algo") == "planning":
        unused |= dict.fromkeys(["alpha_final", "replay", "replay_updates"], _PLANS)
    return unused


def unused_anywhere(settings: Settings) -> Reasons:
    unused = {}
    if "alpha" in settings:
        unused["publish"] = "a table's updates are always served"
    if settings.get("algo") == "planning":
        unused["alpha"] = _PLANS
    if settings.get("loss") == "squared":
        unused["huber_delta"] = "loss is squared"
    if settings.get("hidden") == ():
        unused["layer_norm"] = "there are no hidden layers"
    return unused

"""The settings of learning from a log, and those that have no effect on it."""

from typing import Annotated

import msgspec
from msgspec import Meta

from ..models.hyperparameters import NetworkLearning
from ..models.spaces.layouts import Positive
from .settings import Seed
from .unused import Reasons, Settings, unused_anywhere


class OfflineRun(msgspec.Struct, frozen=True, kw_only=True):
    seed: Seed = 0
    steps: Annotated[
        Positive,
        Meta(description="Gradient steps, the most sweeps of planning, or a table's updates."),
    ] = 10_000


class OfflineNetworkRun(OfflineRun, frozen=True, kw_only=True):
    behaviour_weight: Annotated[
        float,
        Meta(
            ge=0,
            le=1e6,
            description="How much the players' habits count, in usual TD errors; 0 is off.",
        ),
    ] = 0.5


def unused_offline(settings: Settings, has_next_actions: bool, imitate: bool) -> Reasons:
    unused = unused_anywhere(settings)
    if imitate:
        ignored = ["behaviour_weight", "conservatism", *["steps", "seed"] * ("alpha" in settings)]
        unused |= dict.fromkeys(ignored, "it imitates the log")
    exploring = [name for name in settings if name.startswith(("epsilon", "exploration"))]
    unused |= dict.fromkeys(exploring, "nothing is played with --from")
    unused["paused"] = "what is trained with --from is never paused"
    whole = "--from learns from the whole log at once"
    unused["warm_up"] = whole
    if settings.get("replay", 0) > NetworkLearning().replay:  # a smaller one holds when served
        unused["replay"] = whole
    if settings.get("algo") == "sarsa" and not has_next_actions:
        unused["algo"] = "SARSA needs a next_action, and the log has none"
    return unused

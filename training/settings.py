"""The settings of a training run that are not the policy's own learning settings."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..models.hyperparameters import Share
from ..models.spaces.layouts import Positive

Seed = Annotated[int, Meta(ge=0, lt=2**62, description="The same seed gives the same policy.")]
Count = Annotated[int, Meta(ge=0)]


class Run(msgspec.Struct, frozen=True, kw_only=True):
    seed: Seed = 0
    steps: Annotated[Positive, Meta(description="The most environment steps to take.")] = 500_000
    episodes: Annotated[Count, Meta(description="The most episodes to play; 0 is no limit.")] = 0
    target: Annotated[
        float, Meta(description="Stop once this mean return is confirmed; inf never stops.")
    ] = float("inf")
    evaluate_every: Annotated[Positive, Meta(description="Steps between evaluations.")] = 2048
    evaluation_seconds: Annotated[
        int, Meta(ge=1, le=10**9, description="The most time that one evaluation may take.")
    ] = 30
    players: Annotated[
        int, Meta(ge=1, le=1024, description="Copies of the environment played side by side.")
    ] = 16
    learn_every: Annotated[Positive, Meta(description="Steps between calls to the learner.")] = 64
    hold: Annotated[
        int, Meta(ge=1, le=1000, description="The most steps that a random action is held for.")
    ] = 1


class TableRun(Run, frozen=True, kw_only=True):
    alpha_final: Annotated[
        Share, Meta(description="What alpha has fallen to, geometrically, by the last step.")
    ] = 0.002
    bins: Annotated[
        tuple[Positive, ...] | Positive,
        Meta(
            description="For real-valued states: bins for every number, or a list with each one's."
        ),
    ] = 10
    replay: Annotated[
        Count, Meta(description="How many recent transitions are learned again; 0 is off.")
    ] = 0
    replay_updates: Annotated[
        Positive, Meta(description="Replayed transitions for each new one.")
    ] = 4


class NetworkRun(Run, frozen=True, kw_only=True):
    frames: Annotated[
        int, Meta(ge=1, le=64, description="Observations stacked into one state.")
    ] = 1
    device: Annotated[
        Literal["auto", "cpu", "cuda"], Meta(description="auto takes a GPU where one pays.")
    ] = "auto"
    annealing: Annotated[
        float, Meta(ge=0, lt=1, description="The share of learning_rate lost by the last step.")
    ] = 0.0

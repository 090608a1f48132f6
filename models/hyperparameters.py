"""The settings that a policy learns by. What a stored policy lacks has the default given here."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import Meta, inspect

from .errors import Invalid, shown, unknown_name

Share = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Settings = TypeVar("Settings", bound=msgspec.Struct)

# A trained table is close to right, so live transitions should only nudge it.
LIVE_ALPHA = 0.003
MOST_QUORUM = 10


class Learning(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    gamma: Annotated[Share, Meta(description="What a reward one step later is worth.")] = 0.99
    exploration: Annotated[
        Literal["epsilon", "uncertainty"],
        Meta(description="By the epsilon settings, or only where the policy is unsure."),
    ] = "epsilon"
    epsilon: Annotated[Share, Meta(description="The share of random actions at first.")] = 1.0
    epsilon_decay: Annotated[
        Literal["constant", "linear", "exponential"], Meta(description="How epsilon falls.")
    ] = "linear"
    epsilon_floor: Annotated[Share, Meta(description="Where epsilon stops falling.")] = 0.05
    epsilon_steps: Annotated[
        int, Meta(ge=1, le=10**15, description="Transitions until epsilon reaches its floor.")
    ] = 10_000
    paused: Annotated[
        bool, Meta(description="When served: log transitions without learning them.")
    ] = False
    reward_range: Annotated[
        tuple[float, float] | None,
        Meta(description="When served: rewards outside this are refused."),
    ] = None
    publish: Annotated[
        Literal["guarded", "always"],
        Meta(description="When served: always learns from everyone and serves every update."),
    ] = "guarded"
    quorum: Annotated[
        int,
        Meta(ge=1, le=MOST_QUORUM, description="When served: how many players must agree."),
    ] = 3
    download: Annotated[
        bool, Meta(description="When served: players may download it, to act locally.")
    ] = False

    def __post_init__(self) -> None:
        if self.reward_range and self.reward_range[0] > self.reward_range[1]:
            raise Invalid("expected the lowest reward, then the highest", "reward_range")

    @property
    def replay_size(self) -> int:
        """How much of the end of its log a learner needs, to resume."""
        return 0

    def shaped(self, rewards: Any) -> Any:
        """Rewards as they are learned."""
        return rewards

    def once_trained(self) -> dict[str, Any]:
        """The changes for learning on live, when it is already close to right."""
        return {"epsilon": 0.0, "epsilon_decay": "constant"}


class TableLearning(Learning, frozen=True, kw_only=True):
    algo: Annotated[
        Literal["planning", "q-learning", "sarsa"], Meta(description="How values are learned.")
    ] = "q-learning"
    alpha: Annotated[Share, Meta(description="How far an update moves a value.")] = 0.2
    initial_value: Annotated[
        float, Meta(ge=-1e30, le=1e30, description="The value of an action never tried.")
    ] = 0.0

    def once_trained(self) -> dict[str, Any]:
        exploration = "uncertainty" if self.algo == "planning" else "epsilon"
        return super().once_trained() | {
            "alpha": min(LIVE_ALPHA, self.alpha),
            "exploration": exploration,
        }


class NetworkLearning(Learning, frozen=True, kw_only=True):
    learning_rate: Annotated[Rate, Meta(description="Adam's step size.")] = 2e-3
    batch_size: Annotated[int, Meta(ge=1, le=4096, description="Transitions per update.")] = 128
    replay: Annotated[
        int, Meta(ge=1, le=10**7, description="How many recent transitions are sampled from.")
    ] = 20_000
    warm_up: Annotated[
        int, Meta(ge=0, le=10**7, description="Transitions to collect before the first update.")
    ] = 0
    updates_per_transition: Annotated[
        float, Meta(gt=0, le=64, description="Gradient steps for each new transition.")
    ] = 0.125
    n_step: Annotated[
        int, Meta(ge=1, le=32, description="Rewards summed before bootstrapping, at most.")
    ] = 5
    double: Annotated[
        bool, Meta(description="Let the learning network choose what the target network values.")
    ] = True
    target_every: Annotated[
        int, Meta(ge=1, le=10**9, description="Updates between moves of the target network.")
    ] = 8
    target_rate: Annotated[
        Rate, Meta(description="How far the target network moves each time; 1 copies.")
    ] = 0.5
    loss: Annotated[Literal["huber", "squared"], Meta(description="How errors are weighed.")] = (
        "huber"
    )
    huber_delta: Annotated[
        float, Meta(gt=0, le=1e30, description="The error past which the loss grows linearly.")
    ] = 10.0
    reward_scale: Annotated[
        float, Meta(gt=0, le=1e30, description="What rewards are multiplied by for learning.")
    ] = 1.0
    reward_clip: Annotated[
        float,
        Meta(ge=0, le=1e30, description="The size that scaled rewards are held to; 0 is off."),
    ] = 0.0
    normalize_values: Annotated[
        bool, Meta(description="Learn in units of a usual reward, however large or small that is.")
    ] = False
    conservatism: Annotated[
        float,
        Meta(ge=0, le=1e6, description="How hard actions that were not played are held down."),
    ] = 0.0
    average_rate: Annotated[
        Rate, Meta(description="How fast the playing weights follow the learning ones; 1 at once.")
    ] = 0.1
    scaling_steps: Annotated[
        int, Meta(ge=0, le=10**9, description="Transitions from which input scaling is measured.")
    ] = 10_000

    @property
    def replay_size(self) -> int:
        return self.replay

    def shaped(self, rewards: Any) -> Any:
        scaled = rewards * np.float32(self.reward_scale)
        return scaled.clip(-self.reward_clip, self.reward_clip) if self.reward_clip else scaled

    def once_trained(self) -> dict[str, Any]:
        blank = BLANK_NETWORK
        return super().once_trained() | {
            "exploration": blank.exploration,
            "batch_size": min(self.batch_size, blank.batch_size),
            "learning_rate": min(self.learning_rate, blank.learning_rate),
            "updates_per_transition": max(
                self.updates_per_transition, blank.updates_per_transition
            ),
            "warm_up": 0,
            "scaling_steps": 0,
            "conservatism": 0.0,
            "average_rate": blank.average_rate,
            "replay": min(self.replay, blank.replay),
        }


BLANK_TABLE = TableLearning(algo="planning", exploration="uncertainty")
# One player's transitions are few, so each is worth a whole update.
BLANK_NETWORK = NetworkLearning(
    exploration="uncertainty",
    learning_rate=1e-3,
    batch_size=64,
    updates_per_transition=1.0,
    normalize_values=True,
)


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """`settings` with `changes` checked and applied, and with what those imply."""
    types = {field.name: field.type for field in msgspec.structs.fields(settings)}
    checked = {}
    for name, value in changes.items():
        if name not in types:
            raise Invalid(unknown_name("setting", name, types), name)
        choices = get_args(get_args(types[name])[0])
        named = isinstance(value, str) and choices and isinstance(choices[0], str)
        if named and (value := value.lower()) not in choices:
            raise Invalid(unknown_name("choice", value, choices), name)
        try:
            checked[name] = msgspec.convert(_whole_as_int(value), types[name])
        except msgspec.ValidationError as error:
            cause = error.__cause__ or f"expected {_expected(inspect.type_info(types[name]))}"
            raise Invalid(f"{shown(value)} is not allowed: {cause}", name) from None
    return msgspec.structs.replace(settings, **_with_implied(settings, checked))


def _expected(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            return _expected(kind.type)
        case inspect.IntType() | inspect.FloatType():
            bounds = {"above": kind.gt, "at least": kind.ge, "at most": kind.le}
            limits = [f"{word} {at:,.12g}" for word, at in bounds.items() if at is not None]
            number = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return f"{number}, {' and '.join(limits)}" if limits else number
        case inspect.BoolType():
            return "true or false"
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case inspect.UnionType():
            return " or ".join(map(_expected, kind.types))
        case inspect.TupleType():
            return f"a list of {len(kind.item_types)} numbers"
        case inspect.VarTupleType() | inspect.ListType():
            return f"a list, each {_expected(kind.item_type)}"
        case inspect.NoneType():
            return "null"
    return "text"


def _with_implied(settings: Any, changes: dict[str, Any]) -> dict[str, Any]:
    """A setting asks for the method that uses it, and an `epsilon` given alone stays constant."""
    implied = {}
    if schedule := [name for name in changes if name.startswith("epsilon")]:
        implied["exploration"] = "epsilon"
    if schedule == ["epsilon"]:
        implied["epsilon_decay"] = "constant"
    if "alpha" in changes and settings.algo == "planning":
        implied["algo"] = "q-learning"
    changes = implied | changes
    if changes.get("algo", getattr(settings, "algo", None)) in ("q-learning", "sarsa"):
        changes["exploration"] = "epsilon"  # these keep no counts to be unsure by
    return changes


def _whole_as_int(value: Any) -> Any:
    """Some engines write every number as a float, and `1e5` is a float in TOML."""
    whole = isinstance(value, float) and math.isfinite(value) and value.is_integer()
    return int(value) if whole and abs(value) < 2**53 else value

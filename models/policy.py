"""A policy: its Q-values, and all that is needed to serve them and go on learning."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import msgspec
import numpy as np

from .exploration import remaining_schedule
from .guard.returns import Returns
from .guard.rule import GuardState, first_guard_state
from .hyperparameters import Learning, NetworkLearning, TableLearning
from .networks.architecture import Architecture
from .networks.layers import Layer
from .networks.network import Network, blank_network
from .spaces import Actions, DiscreteStates, StateSpace, VectorStates
from .spaces.growth import Spaces
from .tables.table import Rows, Table


class Evaluation(msgspec.Struct, frozen=True):
    """Greedy returns on fresh episodes."""

    mean_return: float
    std_return: float
    episodes: int


class _Description(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    actions: Actions
    # The gymnasium id that the policy was trained on, and the keyword arguments given to it.
    environment: str | None = None
    environment_options: dict[str, Any] = {}
    evaluation: Evaluation | None = None
    # A record of the run that made the policy; None for one that started blank.
    training: dict[str, Any] | None = None
    # How many actions, and how many numbers in a state, it had before each time that it grew.
    grown_from: tuple[tuple[int, int], ...] = ()


class TableDescription(_Description, frozen=True, kw_only=True, tag="table"):
    states: StateSpace = DiscreteStates()
    learning: TableLearning = TableLearning()
    # The value that stands in for those that another program's table lacked, until each is learned.
    filler: float | None = None

    # Whether an update changes only its own state's values.
    tabular: ClassVar[bool] = True

    def table(self, rows: Rows) -> Table:
        initial = [self.learning.initial_value] * self.actions.count
        return Table(rows, self.states, initial, self.filler)

    def adopt(self, values: Any) -> Table:
        table = self.table(values.rows)
        table.ranks = values.ranks
        return table


class NetworkDescription(_Description, frozen=True, kw_only=True, tag="dqn"):
    states: VectorStates
    layers: tuple[Layer, ...]
    learning: NetworkLearning = NetworkLearning()

    tabular: ClassVar[bool] = False

    def adopt(self, values: Any) -> Network:
        return cast(Network, values)


Description = TableDescription | NetworkDescription


@dataclass(frozen=True)
class Policy:
    """Tables and networks answer alike: `values.q_values(states)` and `values.known(states)`."""

    description: Description
    values: Table | Network
    # For a network: checked states, end to end, that are typical of its play.
    probes: bytes = b""

    @property
    def rows(self) -> Rows:
        """For a table."""
        return cast(Table, self.values).rows

    @property
    def ranks(self) -> dict[str, bytes]:
        return getattr(self.values, "ranks", {})

    @property
    def state_count(self) -> int | None:
        """How many states a table has learned."""
        return len(self.values.rows) if isinstance(self.values, Table) else None


def is_frozen(description: Description) -> bool:
    """A frozen TorchScript module has no weights left to change."""
    return any(getattr(layer, "frozen", False) for layer in getattr(description, "layers", ()))


def read_note(description: Description) -> str | None:
    """How a file that qloop did not write was understood."""
    return (description.training or {}).get("read_as")


def kind_of(description: Description) -> str:
    return str(description.__struct_config__.tag)


def table_policy(description: TableDescription, rows: Rows) -> Policy:
    return Policy(description, description.table(rows))


def with_rows(table: Policy, rows: Rows, **changes: Any) -> Policy:
    """Another table, with those changes to its description."""
    description = msgspec.structs.replace(cast(TableDescription, table.description), **changes)
    return table_policy(description, rows)


def copied_rows(policy: Policy | None) -> Rows:
    return {key: row.copy() for key, row in policy.rows.items()} if policy else {}


def blank_network_policy(
    states: VectorStates,
    actions: Actions,
    learning: NetworkLearning,
    random: np.random.Generator,
    design: Architecture,
) -> Policy:
    network = blank_network(design.layers(states, actions.count), states, random)
    description = NetworkDescription(
        actions=actions, states=states, layers=network.layers, learning=learning
    )
    return Policy(description, network)


def with_description(policy: Policy, description: Description) -> Policy:
    """The same values, shared, under other settings."""
    if description == policy.description:
        return policy
    return Policy(description, description.adopt(policy.values), policy.probes)


def with_learning(policy: Policy, learning: Learning) -> Policy:
    return with_description(policy, msgspec.structs.replace(policy.description, learning=learning))


def same_policy(one: Policy, other: Policy) -> bool:
    """Whether they would answer and learn alike, whatever is noted of where they came from."""
    notes: dict[str, Any] = {
        "environment": None,
        "environment_options": {},
        "evaluation": None,
        "training": None,
        "grown_from": (),
    }
    first, second = (msgspec.structs.replace(each.description, **notes) for each in (one, other))
    return first == second and one.values.same_as(other.values)


def as_saved(policy: Policy, explored: int) -> Policy:
    """A policy that has been learning live, as it is kept: ε goes on from where it has got to."""
    learning = remaining_schedule(policy.description.learning, explored)
    # What it scored in training says nothing of values that have moved since.
    description = msgspec.structs.replace(policy.description, learning=learning, evaluation=None)
    return with_description(policy, description)


def guard_for(
    description: Description, version: int, origin: str, why: str, seen: int
) -> GuardState:
    """With what the policy's file says of its returns and of the game's rewards."""
    baseline, rewards = _baseline_of(description), trained_rewards(description)
    return first_guard_state(version, origin, baseline, rewards, why, seen)


def trained_rewards(description: Description) -> list[float]:
    """The magnitudes of those that its training saw."""
    listed = (description.training or {}).get("rewards")
    return [one for one in listed if type(one) is float] if type(listed) is list else []


def _baseline_of(description: Description) -> Returns:
    """What the policy should earn live, if its evaluation was played as it will be: greedily."""
    scored = description.evaluation
    if scored is None or description.learning.epsilon:
        return Returns()
    settings = (description.training or {}).get("settings")
    target = settings.get("target") if isinstance(settings, dict) else None
    if isinstance(target, float | int) and scored.mean_return < target - abs(target) / 2:
        return Returns(scored.episodes, target)  # so far short of it, there is little to protect
    return Returns(
        scored.episodes, scored.mean_return, scored.std_return**2 * (scored.episodes - 1)
    )


def spaces_of(description: Description) -> Spaces:
    return Spaces(description.states, description.actions)


def spaces_text(description: Description) -> str:
    states, actions = description.states, description.actions.written()
    about = f"a {kind_of(description)} with actions {actions}"
    if fields := spaces_of(description).fields:
        return f"{about} and the fields {list(fields.fields)}"
    shape = f" and states of shape {list(states.shape)}" if isinstance(states, VectorStates) else ""
    return about + shape + " once flattened to one-hot inputs" * bool(getattr(states, "layout", 0))

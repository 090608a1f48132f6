"""Starting a run on an environment from a policy that exists, as `--init` does."""

from collections.abc import Mapping
from typing import Any

from ..models.errors import Invalid
from ..models.hyperparameters import Learning
from ..models.policy import NetworkDescription, Policy, is_frozen, kind_of
from ..models.served_settings import OF_THE_VALUES
from .environments import Environment, Game
from .spaces import with_actions

# Enough to find better actions, and little enough that its own play is what it learns from.
_EPSILON = 0.1


def check_kind(init: Policy, kind: str) -> None:
    if kind_of(init.description) != kind:
        raise Invalid(f"it is a {kind_of(init.description)}, and --out is a {kind}", "--init")
    if is_frozen(init.description):
        raise Invalid("it is a frozen module, which has no weights left to learn", "--init")


def inherited_settings(
    init: Policy | None, chosen: Mapping[str, Any], usual: Learning
) -> dict[str, Any]:
    """The defaults under which its values keep their meaning, and its play is built on."""
    if init is None:
        return {}
    description = init.description
    for name in sorted(chosen.keys() & {"bins", "frames"}):
        if name == "bins" or chosen[name] != getattr(description.states, name, 1):
            raise Invalid("has no effect, since the states are those of --init", name)
    kept = [name for name in OF_THE_VALUES if name != "algo" and hasattr(usual, name)]
    settings = {name: getattr(description.learning, name) for name in kept}
    if usual.exploration == "epsilon":
        settings |= {"epsilon": min(usual.epsilon, _EPSILON), "epsilon_decay": usual.epsilon_decay}
        settings["epsilon_floor"] = min(usual.epsilon_floor, _EPSILON / 2)
    if isinstance(description, NetworkDescription):
        # Its weights rest on the scale that its inputs have.
        settings |= {"frames": description.states.frames, "scaling_steps": 0}
    return settings


def environment_fitted_to(start: Policy | None, environment: Environment) -> Environment:
    """With its actions in the policy's order. Refuses one whose states the policy cannot read."""
    if start is None:
        return environment
    fitted = with_actions(environment, start.description.actions)
    try:
        Game(fitted.make(), start.description.states.read).reset(0)
    except Invalid as error:
        raise Invalid(f"the policy cannot read the states of {environment.id}: {error}") from None
    return fitted

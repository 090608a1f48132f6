"""Small policies with known values."""

import numpy as np

from qloop.models.files import save_policy
from qloop.models.hyperparameters import NetworkLearning, TableLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import TableDescription, blank_network_policy, table_policy
from qloop.models.spaces import Actions, VectorStates


def write_table(path, rows, **learning):
    actions = Actions(len(next(iter(rows.values()))))
    description = TableDescription(actions=actions, learning=TableLearning(**learning))
    save_policy(table_policy(description, rows), path)


def network(inputs=4, actions=2, seed=0, **learning):
    random = np.random.default_rng(seed)
    return blank_network_policy(
        VectorStates((inputs,)),
        Actions(actions),
        NetworkLearning(**learning),
        random,
        Architecture(),
    )


def table_with(api, rows, **learning):
    """A served table that has learned exactly these rows."""
    actions = len(next(iter(rows.values())))
    policy = api.create(actions=actions, learning={"alpha": 1, "gamma": 0.9, **learning})
    alpha = learning.get("alpha", 1)
    cells = [(state, *cell) for state, row in rows.items() for cell in enumerate(row)]
    policy.ok(
        "/transitions", [[state, action, q / alpha, None, True] for state, action, q in cells]
    )
    return policy

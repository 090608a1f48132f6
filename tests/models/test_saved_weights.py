"""Checkpoints, dueling networks and modules that mix a batch: read right, or refused."""

import random
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from qloop.models.errors import Invalid
from qloop.models.files import decode_upload, load_policy, save_policy
from qloop.models.files.foreign import Reading
from qloop.models.files.packed import pack
from qloop.models.networks.modules import build
from qloop.models.policy import read_note

from ..services import until
from .test_other_networks import STATES, close, mlp, outputs

pytestmark = [
    pytest.mark.usefixtures("own_folder"),
    pytest.mark.filterwarnings("ignore:.*torch.jit"),
]
BASELINES = {
    "mean": lambda advantages: advantages.mean(1, keepdim=True),
    "max": lambda advantages: advantages.max(1, keepdim=True)[0],
    "batch": lambda advantages: advantages.mean(),
}


class Forked(nn.Module):
    """Each chain is a dict from a layer's name to its outputs."""

    def __init__(self, trunk, value, advantage, order=None, baseline="mean", between=torch.relu):
        super().__init__()
        self.chains, self.baseline, self.between = (trunk, value, advantage), baseline, between
        width, sizes = [4, *trunk.values()][-1], {}
        for chain, inputs in zip(self.chains, (4, width, width), strict=True):
            for name, size in chain.items():
                sizes[name], inputs = (inputs, size), size
        for name in order or sizes:
            self.add_module(name, nn.Linear(*sizes[name]))

    def forward(self, x):
        trunk, value, advantage = self.chains
        for name in trunk:
            x = self.between(self.get_submodule(name)(x))
        advantages = self.head(advantage, x)
        return self.head(value, x) + advantages - BASELINES[self.baseline](advantages)

    def head(self, names, x):
        for at, name in enumerate(names):
            x = self.get_submodule(name)(self.between(x) if at else x)
        return x


def forked(value=2, advantage=2, **options):
    torch.manual_seed(0)
    return Forked(
        {"fc1": 8, "fc2": 8},
        dict([("worth1", 8), ("worth2", 1)][-value:]),
        dict([("gain1", 8), ("gain2", 3)][-advantage:]),
        **options,
    )


def read(saved, name="m.pt", **options):
    torch.save(saved, name)
    return load_policy(Path(name), Reading(**options))


def beside(**modules):
    return nn.ModuleDict(modules).state_dict()


def alone(module):
    return np.vstack([outputs(module, state[None]) for state in STATES])


def trace(module, name):
    torch.jit.trace(module, torch.ones(2, 4)).save(name)


@pytest.mark.parametrize("depths", [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_a_dueling_state_dict_becomes_plain_layers(depths):
    module = forked(*depths)
    policy = read(module.state_dict())
    assert "mean advantage" in policy.description.training["read_as"]
    close(decode_upload(pack(policy)).values.forward(STATES), outputs(module))
    close(outputs(build(policy.values)), outputs(module))
    save_policy(policy, Path("m.onnx"))
    close(onnxruntime.InferenceSession("m.onnx").run(None, {"states": STATES})[0], outputs(module))


def random_network(draw):
    def chain(word, depth, last=()):
        sizes = [*(draw.choice([4, 8, 8]) for _ in range(depth)), *last]
        style = draw.choice(["{0}{1}", "fc{1}_{0}", "{0}_{2}", "{2}"])
        others = ("".join(draw.choices("bcdfghjk", k=6)) for _ in sizes)
        return {style.format(word, at, next(others)): size for at, size in enumerate(sizes)}

    names, actions = (
        draw.sample(["wert", "body", "v", "a", "stream", "head"], 3),
        draw.randint(2, 4),
    )
    if draw.random() < 0.25:
        return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, actions)), {}
    trunk = chain(names[0], draw.randint(0, 2))
    heads = chain(names[1], draw.randint(0, 1), [1]), chain(names[2], draw.randint(0, 1), [actions])
    waiting, order = [list(head) for head in heads], list(trunk)
    while any(waiting):
        order.append(draw.choice([names for names in waiting if names]).pop(0))
    activation = draw.choice(["relu", "relu", "tanh"])
    module = Forked(trunk, *heads, order, between=getattr(torch, activation))
    return module, {"activation": activation}


def test_random_networks_are_read_right_or_refused():
    draw, right = random.Random(0), 0
    torch.manual_seed(0)
    for _ in range(300):
        module, options = random_network(draw)
        saved = module.state_dict()
        if other := draw.choice([None, None, "target", "net_old", "second"]):
            copy = {f"{other}.{name}": one + 1 for name, one in saved.items()}
            saved = copy | {f"net.{name}": one for name, one in saved.items()}
        try:
            policy = read(draw.choice([saved, {"weights": saved, "step": 3}]), **options)
        except Invalid as error:
            assert "torch.jit.save" in str(error) or "--field" in str(error)
        else:
            close(policy.values.forward(STATES), outputs(module))
            right += 1
    assert right > 120


@pytest.mark.parametrize(("online", "copy"), [("model", "model_old"), ("q_net", "q_net_target")])
def test_the_target_copy_is_dropped_unless_it_is_asked_for(online, copy):
    # With as many actions as inputs, the two would also fit end to end.
    one, other = (nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 4)) for _ in range(2))
    saved = beside(**{copy: other, online: one})
    close(read(saved).values.forward(STATES), outputs(one))
    assert f"{online} is read, and not {copy}" in read_note(read(saved).description)
    close(read(saved, field=copy).values.forward(STATES), outputs(other))
    close(read({"agent": saved}, field="agent").values.forward(STATES), outputs(one))


def test_two_networks_of_which_neither_is_the_target_are_settled_by_a_prefix():
    one, other = nn.Linear(4, 3), nn.Linear(4, 3)
    saved = {"agent": beside(q1=one, q2=other)}
    with pytest.raises(Invalid, match=r"--field agent\.q1 or --field agent\.q2"):
        read(saved)
    close(read(saved, field="agent.q2").values.forward(STATES), outputs(other))


@pytest.mark.parametrize(
    ("option", "says"),
    [
        ({"field": "target_nett"}, "no network 'target_nett', only net, target_net"),
        ({"layout": "triples"}, "--layout"),
        ({"state_shape": (4,)}, "--state-shape"),
    ],
)
def test_an_option_that_matches_nothing_is_an_error(option, says):
    with pytest.raises(Invalid, match=says):
        read({"net": mlp().state_dict(), "target_net": mlp().state_dict()}, **option)


@pytest.mark.parametrize(
    ("fields", "gamma"),
    [
        ({"gamma": 0.9, "args": {"gamma": 0.5}}, 0.9),
        ({"gamma": np.float64(0.9), "best": np.float32(1.5), "n": np.int64(3), "b": np.True_}, 0.9),
        ({"gamma": torch.tensor(0.5)}, 0.5),
        ({"args": {"gamma": 0.9}}, 0.9),
        ({"scheduler": {"gamma": 0.1, "last_epoch": 3}}, 0.99),
    ],
)
def test_a_checkpoint_gives_its_gamma_and_may_hold_numpy_numbers(fields, gamma):
    policy = read({"model_state_dict": mlp().state_dict(), **fields})
    assert policy.description.learning.gamma == gamma
    close(policy.values.forward(STATES), outputs(mlp()))


def test_two_gammas_are_settled_by_the_option():
    saved = {"net": mlp().state_dict(), "a": {"gamma": 0.5}, "b": {"gamma": 0.9}}
    with pytest.raises(Invalid, match=r"--gamma 0\.5 or --gamma 0\.9"):
        read(saved)
    assert read(saved, gamma=0.9).description.learning.gamma == 0.9


class Call:
    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


WRITES = Call(exec, "open('ran', 'w').close()")
SCALAR = np.float64(0).__reduce__()[0]


@pytest.mark.parametrize(
    "payload",
    [
        WRITES,
        np.array([WRITES], object),
        Call(SCALAR, np.dtype(object), WRITES),
        Call(SCALAR, np.dtype(object), b"\1" * 8),
        Call(SCALAR, np.dtype([("a", object)]), b"\1" * 8),
        Call(SCALAR, "O", b"\1" * 8),
    ],
)
def test_a_checkpoint_that_holds_more_than_data_is_refused_and_not_run(payload):
    with pytest.raises(Invalid, match="pickled object"):
        read({"net": mlp().state_dict(), "best": payload})
    assert not Path("ran").exists()


@pytest.mark.parametrize("archive", [True, False])
@pytest.mark.parametrize("name", ["m.pth.tar", "m.cleanrl_model", "m.pkl", "m"])
def test_weights_are_known_by_their_content(name, archive):
    torch.save(mlp().state_dict(), f"./{name}", _use_new_zipfile_serialization=archive)
    close(load_policy(Path(name)).values.forward(STATES), outputs(mlp()))


def test_a_module_is_not_run_under_the_name_of_a_table():
    trace(mlp(), "m.json")
    with pytest.raises(Invalid, match=r"name it \.pt"):
        load_policy(Path("m.json"))


def test_an_exported_program_is_named_for_what_it_is():
    with Path("m.pt").open("wb") as file:
        torch.export.save(torch.export.export(mlp(), (torch.ones(2, 4),)), file)
    with pytest.raises(Invalid, match=r"torch\.export program"):
        load_policy(Path("m.pt"))


def test_the_note_shows_a_state_with_its_values():
    saved = {"weight": torch.ones(2, 3), "bias": torch.tensor([0.5, -2])}
    assert "state [0, 0, 0] has [0.5, -2]" in read_note(read(saved).description)


@pytest.mark.parametrize(
    ("options", "plain", "mixes"),
    [
        ({}, True, False),
        ({"baseline": "batch"}, True, False),
        ({"baseline": "max"}, False, False),
        ({"baseline": "batch", "between": nn.functional.silu}, False, True),
    ],
)
def test_a_module_gives_each_state_the_values_that_it_has_alone(options, plain, mixes):
    trace(module := forked(**options), "m.pt")
    policy = load_policy(Path("m.pt"))
    assert (policy.values.module is None) == plain
    assert ("one state at a time" in read_note(policy.description)) == mixes
    close(policy.values.forward(STATES), alone(module))
    close(outputs(build(policy.values)), alone(module))  # as the learner runs it


def has_learned(policy, state, least):
    reply = policy.post("/transitions", [[state, 0, 5, None, True]] * 10)
    return reply.status == 200 and policy.q(state)[0] > least


def test_a_folder_of_such_files_is_served_and_learns(serve):
    Path("served").mkdir()
    modules = {
        "x": forked(1, 2, baseline="batch"),
        "y": forked(baseline="batch", between=nn.functional.silu),
        "z": mlp(),
    }
    trace(modules["x"], "served/x.pt")
    trace(modules["y"], "served/y.pth.tar")
    torch.save(modules["z"].state_dict(), "served/z.cleanrl_model")
    service, states = serve("served"), STATES.tolist()
    for name, module in modules.items():
        policy, before = service.policy(name), alone(module)
        close(policy.ok("/q", {"states": states})["q_values"], before)
        until(partial(has_learned, policy, states[0], before[0, 0] + 1e-4))
        close(policy.q(states[0]), np.array(policy.ok("/q", {"states": states})["q_values"][0]))

"""Networks that other programs wrote, networks on their way out, and the inference protocol."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import tritonclient.http as triton
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from qloop.models.errors import Invalid
from qloop.models.files import load_policy, save_policy
from qloop.models.files.foreign import Reading
from qloop.models.hyperparameters import NetworkLearning
from qloop.models.networks.architecture import Architecture
from qloop.models.policy import blank_network_policy
from qloop.models.spaces import Actions, VectorStates

from ..commands import run
from ..own_games import Match
from ..policies import network, table_with
from ..services import until

pytestmark = [
    pytest.mark.usefixtures("own_folder"),
    pytest.mark.filterwarnings("ignore:.*torch.jit"),
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning"),
]
STATES = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)


def mlp(activation=nn.ReLU):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(4, 16), activation(), nn.Linear(16, 16), activation(), nn.Linear(16, 3)
    )


class Clamped(nn.Module):
    """The same weights as a plain network's, and the same outputs near zero."""

    def __init__(self):
        super().__init__()
        self.net = mlp()

    def forward(self, x):
        return self.net(x.clamp(-20, 20))


class Chooser(Clamped):
    def forward(self, x):
        return self.net(x).argmax(1)


class ScalesInPlace(Clamped):
    def forward(self, x):
        x /= 255.0
        return self.net(x)


class Rooted(Clamped):
    """Has no value for negative inputs, and subtracts a mean over the whole batch."""

    def forward(self, x):
        q_values = self.net(x.sqrt())
        return q_values - q_values.mean()


class Detached(Clamped):
    def forward(self, x):
        return self.net(x.clamp(-20, 20)).detach()


class Doubled(Clamped):
    def forward(self, x):
        return self.net(x.double()).float()


def traced_while_training(layer):
    module = nn.Sequential(nn.Linear(4, 16), layer, nn.Linear(16, 3))
    torch.jit.trace(module, torch.ones(2, 4), check_trace=False).save("m.pt")


def save_layers(**sizes):
    layers = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
    torch.save(layers.state_dict(), "m.pt")


def outputs(module, states=STATES):
    return module(torch.tensor(states)).detach().numpy()


def close(got, expected):
    np.testing.assert_allclose(got, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize(
    ("module", "fast"),
    [
        (mlp(), True),
        (mlp(nn.Tanh), True),
        (mlp(nn.GELU), False),
        (Clamped(), False),
        (ScalesInPlace(), False),
    ],
)
@pytest.mark.parametrize(
    "export", [torch.jit.script, lambda module: torch.jit.trace(module, torch.ones(1, 4))]
)
def test_a_module_takes_the_fast_path_only_if_it_gives_the_same_values(module, fast, export):
    export(module).save("m.pt")
    values = load_policy(Path("m.pt")).values
    assert (values.module is None) == fast
    close(values.forward(30 * STATES), outputs(module, 30 * STATES))


def test_any_module_is_served_learns_resumes_and_is_exported(serve):
    torch.manual_seed(0)
    eyes = nn.Sequential(
        nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.SiLU(), nn.Flatten(), nn.Linear(64, 2)
    ).eval()
    eyes.to(memory_format=torch.channels_last)
    torch.jit.trace(eyes, torch.ones(1, 2, 6, 6)).save("eyes.pt")
    torch.jit.freeze(torch.jit.script(mlp().eval())).save("frozen.pt")
    service, image = (
        serve("eyes.pt", "frozen.pt"),
        np.random.default_rng(0).random((1, 2, 6, 6), np.float32),
    )
    policy, frozen, state = service.policy("eyes"), service.policy("frozen"), image[0].tolist()
    close(before := policy.q(state), outputs(eyes, image)[0])
    policy.post("/transitions", [[state, 0, 5, None, True]] * 100)
    until(lambda: policy.post("/transitions", []).status == 200)
    policy.settle()
    learned = policy.q(state)
    assert learned[0] > before[0]
    Path("out.pt").write_bytes(policy.request("GET", "/export").data)
    close(learned, outputs(torch.jit.load("out.pt"), image)[0])

    close(frozen.ok("/q", {"states": STATES.tolist()})["q_values"], outputs(mlp()))
    reply = frozen.post("/transitions", [[0] * 4, 0, 1, None, True])
    assert (reply.status, "frozen" in reply.json()["reason"], frozen.describe()["frozen"]) == (
        202,
        True,
        True,
    )

    assert "local file" in run("push", "eyes.pt", "--url", service.url).output
    assert policy.post("/versions", body=Path("eyes.pt").read_bytes()).status == 422
    service.kill()
    assert serve().policy("eyes").post("/q", {"state": state}).status == 503
    close(serve("eyes.pt").policy("eyes").q(state), np.array(learned))


@pytest.mark.parametrize(
    ("save", "says"),
    [
        (lambda: torch.jit.script(Chooser()).save("m.pt"), "returns actions"),
        (lambda: torch.save(mlp(), "m.pt"), "pickled object"),
        (lambda: torch.save(nn.Conv2d(1, 1, 1).state_dict(), "m.pt"), "not only linear layers"),
        (
            lambda: torch.save({"a": mlp().state_dict(), "b": mlp().state_dict()}, "m.pt"),
            "--field a",
        ),
        (lambda: torch.jit.script(nn.Softsign()).save("m.pt"), "--state-shape"),
        (lambda: torch.jit.script(mlp().double()).save("m.pt"), "save model.float"),
        (lambda: traced_while_training(nn.Dropout()), "call model.eval"),
        (lambda: traced_while_training(nn.BatchNorm1d(16)), "call model.eval"),
        (lambda: save_layers(fc2=(4, 4), fc1=(4, 4)), "fc2, fc1 may not run in turn"),
        (lambda: save_layers(q=(4, 4), target=(4, 3)), "q, target may not run in turn"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_reason(save, says):
    save()
    with pytest.raises(Invalid, match=says):
        load_policy(Path("m.pt"))


@pytest.mark.parametrize("module", [Detached(), Doubled().double()])
def test_a_module_that_gradients_cannot_change_is_served_as_frozen(module):
    torch.jit.script(module).save("m.pt")
    values = load_policy(Path("m.pt"), Reading(state_shape=(4,))).values
    assert values.module.frozen
    close(values.forward(STATES), outputs(module))


def test_an_unusual_module_is_not_taken_for_one_in_training():
    torch.jit.script(Rooted()).save("m.pt")
    alone = np.vstack([outputs(Rooted(), state[None]) for state in abs(STATES)])
    close(load_policy(Path("m.pt")).values.forward(abs(STATES)), alone)


def test_an_edit_to_one_of_two_equal_arrays_is_noticed():
    design, random = Architecture(hidden=(8, 8)), np.random.default_rng(0)
    policy = blank_network_policy(VectorStates((4,)), Actions(3), NetworkLearning(), random, design)
    policy.values.arrays["4.bias"] = policy.values.arrays["1.bias"]
    save_policy(policy, Path("a.pt"))
    extra = {"qloop.json": ""}
    module = torch.jit.load("a.pt", _extra_files=extra)
    module.state_dict()["layers.4.bias"][0] += 1
    torch.jit.save(module, "a.pt", extra)
    close(load_policy(Path("a.pt")).values.forward(STATES), outputs(module))


def test_a_state_dict_is_read_alone_or_from_a_checkpoint():
    torch.save(mlp().state_dict(), "m.pth")
    close(load_policy(Path("m.pth")).values.forward(STATES), outputs(mlp()))
    assert "ReLU assumed" in run("convert", "m.pth", "m.pt").output
    torch.save(
        {
            "epoch": 3,
            "target_net": nn.Linear(4, 3).state_dict(),
            "policy_net": mlp(nn.Tanh).state_dict(),
        },
        "m.pth",
    )
    close(
        load_policy(Path("m.pth"), Reading(activation="tanh")).values.forward(STATES),
        outputs(mlp(nn.Tanh)),
    )


def test_a_stable_baselines_dqn_acts_the_same_and_then_learns(serve):
    model = DQN(
        "MlpPolicy", "CartPole-v1", learning_starts=100, learning_rate=1e-3, gamma=0.95, seed=0
    ).learn(2000)
    model.save("sb3")
    policy = serve("sb3.zip").policy("sb3")
    states = np.random.default_rng(0).normal(size=(10_000, 4)).astype(np.float32)
    actions = policy.ok("/act", {"states": states.tolist()})["actions"]
    assert (actions, set(actions)) == (
        model.predict(states, deterministic=True)[0].tolist(),
        {0, 1},
    )
    before = policy.q([0] * 4)
    policy.post("/transitions", [[[0] * 4, 0, -5, None, True]] * 100)
    assert until(lambda: policy.q([0] * 4)[0] < before[0])
    assert policy.describe()["learning"]["gamma"] == 0.95


@pytest.mark.parametrize(
    ("kind", "env", "options"),
    [
        ("MlpPolicy", "FrozenLake-v1", {"activation_fn": nn.Tanh}),
        ("CnnPolicy", None, {}),
        ("MlpPolicy", Match("board"), {}),
    ],
)
def test_other_kinds_of_stable_baselines_dqn_give_the_same_values(kind, env, options):
    from stable_baselines3.common.envs import FakeImageEnv

    model = DQN(
        kind,
        env or FakeImageEnv(screen_height=40, screen_width=40),
        buffer_size=1,
        policy_kwargs=options,
    )
    model.save("sb3")
    policy, state = load_policy(Path("sb3.zip")), model.observation_space.sample()
    expected = model.q_net(model.policy.obs_to_tensor(state)[0]).detach().numpy()
    close(policy.values.q_values([policy.description.states.read(state)]), expected)


class Squashing(FlattenExtractor):
    def forward(self, observations):
        return observations.tanh()


def test_a_stable_baselines_dqn_with_its_own_extractor_is_refused():
    options = {"features_extractor_class": Squashing}
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1, policy_kwargs=options).save("sb3")
    with pytest.raises(Invalid, match="feature extractor is Squashing"):
        load_policy(Path("sb3.zip"))


@pytest.mark.parametrize(
    "states", [VectorStates((4,)), VectorStates((2, 14, 14, 3), "uint8", frames=2)]
)
def test_onnx_and_torchscript_give_the_same_values(states):
    random = np.random.default_rng(0)
    policy = blank_network_policy(states, Actions(3), NetworkLearning(), random, Architecture())
    save_policy(policy, Path("a.pt"))
    assert (
        run("convert", "a.pt", "b.pt").exit_code == run("convert", "b.pt", "c.onnx").exit_code == 0
    )
    np.testing.assert_equal(load_policy(Path("b.pt")).values.arrays, policy.values.arrays)
    onnx.checker.check_model("c.onnx", full_check=True)
    assert onnx.load("c.onnx").opset_import[0].version == 15
    for count in (1, 7):
        batch = random.integers(0, 255, (count, *states.shape)).astype(np.float32)
        expected = policy.values.forward(batch.reshape(count, -1))
        close(onnxruntime.InferenceSession("c.onnx").run(None, {"states": batch})[0], expected)
        close(outputs(torch.jit.load("b.pt"), batch), expected)


def test_a_live_network_is_exported(front):
    policy = front.create("dqn", state_size=4)
    until(lambda: policy.post("/transitions", [[0, 1, 0, 1], 0, 1, None, True]).status == 200)
    expected = np.array(policy.ok("/q", {"states": STATES.tolist()})["q_values"])
    session = onnxruntime.InferenceSession(policy.request("GET", "/export?format=onnx").data)
    close(session.run(None, {"states": STATES})[0], expected)
    Path("live.pt").write_bytes(policy.request("GET", "/export?format=pt").data)
    close(outputs(torch.jit.load("live.pt")), expected)


@pytest.mark.parametrize(
    "save",
    [
        lambda: save_policy(network(actions=3), Path("a.pt")),
        lambda: torch.jit.script(mlp()).save("a.pt"),
    ],
)
def test_a_network_grows_and_keeps_its_values(save):
    save()
    assert run("convert", "a.pt", "b.pt", "--add-inputs", 2, "--add-actions", 2).exit_code == 0
    before = load_policy(Path("a.pt")).values.forward(STATES)
    after = load_policy(Path("b.pt")).values.forward(np.hstack([STATES, STATES[:, :2]]))
    close(after[:, :3], before)
    assert (after.shape[1], (after.argmax(1) == before.argmax(1)).all()) == (5, True)


@pytest.mark.parametrize("binary", [True, False])
def test_a_real_inference_client_can_call_a_policy(front, binary):
    def tensor(name, array, datatype):
        return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)

    client, net = (
        triton.InferenceServerClient(front.url.removeprefix("http://")),
        front.create("dqn", state_size=4),
    )
    assert [
        client.is_server_live(),
        client.is_server_ready(),
        client.is_model_ready(net.name, "1"),
    ] == [True] * 3
    assert (client.get_server_metadata()["name"], client.is_model_ready("nobody")) == (
        "qloop",
        False,
    )
    assert client.get_model_metadata(net.name)["inputs"] == [
        {"name": "states", "datatype": "FP32", "shape": [-1, 4]}
    ]
    result = client.infer(net.name, [tensor("states", STATES, "FP32")], request_id="r1")
    close(
        result.as_numpy("q_values"), np.array(net.ok("/q", {"states": STATES.tolist()})["q_values"])
    )
    assert result.get_response()["id"] == "r1"
    with pytest.raises(triton.InferenceServerException, match="expected 4 numbers"):
        client.infer(net.name, [tensor("states", STATES[:, :3].copy(), "FP32")])

    table = table_with(front, {"a": [1, 2], 7: [4, 3]})
    inputs = [
        tensor("states", np.array([b"a", b"7", b"7"], object), "BYTES"),
        tensor("masks", np.array([[1, 1], [1, 1], [0, 1]], bool), "BOOL"),
    ]
    result = client.infer(table.name, inputs, outputs=[triton.InferRequestedOutput("actions")])
    assert (result.as_numpy("actions").tolist(), result.as_numpy("q_values")) == ([1, 0, 1], None)


def test_a_state_that_overflows_a_network_is_refused_and_harms_nothing(serve):
    module = mlp()
    for weights in module.parameters():
        weights.data *= 8
    torch.jit.script(module).save("m.pt")
    policy, huge = serve("m.pt").policy("m"), [3e38] * 4
    assert policy.post("/act", {"state": huge}).json()["field"] == "state"
    assert policy.post("/q", {"states": [huge]}).json()["field"] == "states"
    policy.post(
        "/transitions",
        [[state, 0, 1, state] for state in STATES.tolist()] * 400 + [[huge, 0, 1, huge]],
    )
    until(lambda: policy.post("/transitions", [[0] * 4, 0, 1, None, True]).status == 200)
    assert np.isfinite(policy.q([0] * 4)).all()
    assert policy.describe()["transitions"]["applied"]


def test_a_saved_network_holds_no_path_of_this_machine():
    save_policy(network(), Path("a.pt"))
    with zipfile.ZipFile("a.pt") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert str(Path(torch.__file__).parent).encode() not in content

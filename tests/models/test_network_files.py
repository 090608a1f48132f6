"""Network files that need no TorchScript, and what works with a newer torch or with none."""

import numpy as np
import pytest
import torch

from qloop.models.errors import Invalid
from qloop.models.files import decode_upload, load_policy, save_policy
from qloop.models.policy import Policy

from ..policies import network
from ..services import ROOT, qloop

RELEASED = ROOT / "tests/releases/0.3.0/policies/pole.pt"


def with_torch(folder, version):
    """Environment variables under which torch is that version without TorchScript, or absent."""
    (site := folder / "site").mkdir()
    start = "import sys; sys.modules['torch'] = None"
    if version:
        (about := site / f"torch-{version}.dist-info").mkdir()
        (about / "METADATA").write_text(f"Name: torch\nVersion: {version}\n")
        start = "import torch\nfor name in 'script', 'save', 'load': vars(torch.jit).pop(name, 0)"
    (site / "sitecustomize.py").write_text(start)
    return {"PYTHONPATH": str(site)}


def test_safetensors_keeps_the_whole_policy_and_refuses_a_part(tmp_path):
    blank, file = network(gamma=0.5), tmp_path / "n.safetensors"
    policy = Policy(blank.description, blank.values, np.arange(8, dtype=np.float32).tobytes())
    save_policy(policy, file)
    for read in (load_policy(file), decode_upload(file.read_bytes())):
        assert (read.description, read.probes) == (policy.description, policy.probes)
        assert read.values.same_as(policy.values)
    for length in (20, -4):
        with pytest.raises(Invalid, match="not a whole"):
            decode_upload(file.read_bytes()[:length])


def test_pt2_takes_any_batch_and_names_no_source_file(tmp_path):
    policy = load_policy(RELEASED)
    save_policy(policy, tmp_path / "n.pt2")
    module = torch.export.load(tmp_path / "n.pt2").module()
    for rows in (1, 5):
        states = torch.linspace(-1, 1, 4 * rows).reshape(rows, 4)
        expected = policy.values.forward(states.numpy())
        np.testing.assert_allclose(module(states).detach(), expected, rtol=1e-4, atol=1e-4)
    assert b"modules.py" not in (tmp_path / "n.pt2").read_bytes()


def test_without_torchscript_a_network_is_trained_to_safetensors(tmp_path):
    options = {"cwd": tmp_path, "env": with_torch(tmp_path, "2.16.0")}
    train = ["train", "CartPole-v1", "--steps", 300, "--out"]
    assert "use .safetensors" in qloop(*train, "n.pt", check=False, **options).stderr
    assert not (tmp_path / "n.run").exists()
    qloop(*train, "n.safetensors", **options)
    assert load_policy(tmp_path / "n.safetensors").description.environment == "CartPole-v1"


def test_without_torch_networks_are_converted_but_not_learned(tmp_path):
    options = {"cwd": tmp_path, "env": with_torch(tmp_path, None)}
    qloop("convert", RELEASED, "n.safetensors", **options)
    assert load_policy(tmp_path / "n.safetensors").values.same_as(load_policy(RELEASED).values)
    qloop("train", "Taxi-v4", "--steps", 300, "--out", "t.json", **options)
    refused = qloop("train", "CartPole-v1", "--out", "m.safetensors", check=False, **options)
    assert "learning a network needs torch" in refused.stderr

"""Train, serve, query and learn, as the README does it."""

import json
import subprocess
import sys

import numpy as np

from ..commands import run
from ..services import free_port, qloop

WITHOUT_QLOOP = """
import json, sys, warnings, torch
sys.modules["qloop"] = None
warnings.simplefilter("ignore")
print(json.dumps(torch.jit.load(sys.argv[1])(torch.tensor(json.load(sys.stdin))).tolist()))
"""


def play(service, policy, *options):
    done = run("play", policy, "--url", service.url, "--json", *options)
    return json.loads(done.stdout)["mean_return"]


def test_trained_policies_play_well_through_the_service(serve, trained):
    service = serve(trained, "--workers", 2)
    for name, episodes, wanted in (("taxi", 400, 7), ("cartpole", 24, 475)):
        play(service, name, "--learn", "--episodes", 10, "--seed", 5000)
        assert service.policy(name).describe()["transitions"]["applied"] > 100
        assert play(service, name, "--episodes", episodes) >= wanted


def test_served_values_match_plain_torchscript(serve, trained):
    states = np.random.default_rng(0).normal(size=(500, 4)).tolist()
    command = [sys.executable, "-c", WITHOUT_QLOOP, trained / "cartpole.pt"]
    expected = np.array(
        json.loads(subprocess.check_output(command, input=json.dumps(states).encode()))
    )
    served = serve(trained).policy("cartpole").ok("/q", {"states": states})["q_values"]
    assert abs(served - expected).max() <= 1e-5 * abs(expected).max()


def test_eval_uses_the_environment_in_the_file(trained):
    result = json.loads(qloop("eval", trained / "taxi.json", "--episodes", 500, "--json").stdout)
    assert (result["episodes"], result["environment"]) == (500, "Taxi-v4")
    assert result["mean_return"] >= 7
    wrong = qloop("eval", trained / "taxi.json", "--env", "FrozenLake-v1", check=False)
    assert "has 6 actions" in wrong.stderr


def test_a_blank_table_learns_taxi_by_playing(front):
    name = front.create(actions=6).name
    play(front, name, "--env", "Taxi-v4", "--learn", "--episodes", 2400, "--players", 32)
    assert play(front, name, "--env", "Taxi-v4", "--episodes", 500, "--seed", 10_000) >= 7


def test_a_blank_network_learns_cartpole_by_playing(front):
    name = front.create("dqn", state_size=4).name
    game = ("--env", "CartPole-v1")
    for turn in range(60):
        play(front, name, *game, "--learn", "--episodes", 24, "--seed", 24 * turn)
        if (score := play(front, name, *game, "--episodes", 16, "--seed", 10_000)) >= 475:
            break
    assert score >= 475


def test_play_takes_the_actions_that_a_policy_has_gained(front):
    policy = front.create(actions=1)
    policy.ok("", {"add_actions": 3}, "PATCH")
    play(front, policy.name, "--env", "GridWorld-v0", "--learn", "--episodes", 100)
    assert play(front, policy.name, "--env", "GridWorld-v0") > 0.9


def test_play_says_when_there_is_no_service():
    done = qloop("play", "taxi", "--url", f"http://127.0.0.1:{free_port()}", check=False)
    assert "is `qloop serve` running?" in done.stderr

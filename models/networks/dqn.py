"""Deep Q-learning: replay, a target network, Huber loss and Adam."""

import gc
import math
import time
from collections.abc import Sequence
from random import Random
from typing import cast

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.optim.adam import adam

from ..errors import Invalid
from ..exploration import Uncertainty
from ..guard.bounds import is_plausible
from ..hyperparameters import NetworkLearning
from ..learner import Learner
from ..policy import NetworkDescription, Policy
from ..transitions import Transition
from .dqn_loss import QFunction, dqn_loss, n_step_targets
from .images import pixel_scale, uncut_targets
from .layers import Array, Arrays, Dueling, Linear, Scale
from .modules import build
from .network import Network
from .new_inputs import NewInputs
from .replay import Replay
from .torchscript import learnable_arrays
from .trust_region import TrustRegion, probe_count, trust_region, typical_states

# Targets are computed for this many updates at once, which is far cheaper than one at a time.
ROUND = 8
# A crowd gets fewer updates for each transition, since no more than these are ever owed.
_MOST_BACKLOG = 2000
# Random play lasts so many steps at least, and until so many of the recent ones stood out.
_RANDOM_STEPS, _SIGNALS, _RECENT = 500, 3, 3000
_LONGEST_HOLD = 64
_STRETCH, _ENOUGH_ENDINGS = 256, 8
# As a share of the usual TD error.
_TEMPERATURE = 0.1
_SCALE = ("0.mean", "0.deviation")
# How many states show that a scale is hopeless, and the spread in its own units that makes it so.
_FAIR_SAMPLE, _NARROWEST, _WIDEST = 1000, 0.01, 20

# More states are taken in parts: on a CPU, small enough ones to stay in its cache.
_NUMBERS_AT_ONCE = {"cpu": 2**19, "cuda": 2**26}

# torch's objects are here to stay, and looking through them for garbage takes a tenth of a second.
gc.freeze()


class DqnLearner(Learner):
    """Learns a network from transitions. The trainer and the service both use it."""

    def __init__(self, policy: Policy, random: np.random.Generator, device: str = "cpu") -> None:
        self._description = description = cast(NetworkDescription, policy.description)
        network, self.learning = cast(Network, policy.values), description.learning
        device = _device_for(network, device)
        self.random = random
        self.replay = Replay(self.learning.replay, network.states, description.actions.count)
        self.replay_size = self.replay.capacity
        self.seen = 0
        self.updates = 0
        self._start = network
        self._measured = 0
        # A part of an update that is owed to the next transitions, and whole ones left undone.
        self._owed, self._backlog = 0.0, 0
        self._began_blank = description.training is None and not network.is_scaled
        self._device = device
        self._sees_pixels = network.states.dtype == "uint8"
        self._rows_at_once = max(1, _NUMBERS_AT_ONCE[device] // network.states.size)
        self._online, self._target, self._average = (build(network).to(device) for _ in range(3))
        self._parameters = list(self._online.parameters())
        self._weights = {
            "online": _flatten(self._online),
            "target": _flatten(self._target),
            "average": _flatten(self._average),
        }
        online = self._weights["online"]
        self._adam = {
            "momentum": torch.zeros_like(online),
            "variance": torch.zeros_like(online),
            "steps": torch.zeros((), device=device),
        }
        # The modules give Q-values in this unit. The layer at this index can convert them.
        self._unit = torch.ones(())
        self._head = len(network.layers) - 1 - isinstance(network.layers[-1], Dueling)
        self._network: Network | None = network
        self._region: TrustRegion | None = None
        self._new_inputs = NewInputs(network)
        # To tell divergence by: the size of its first values, of the rewards, and its last error.
        typical = typical_states(policy, np.random.default_rng(0))
        self._start_size = float(abs(network.forward(typical)).max())
        self._largest_reward = self._error = self._usual_error = 0.0

    def configure(self, learning: NetworkLearning) -> None:
        """The replay keeps its size."""
        self._description, self.learning = replace(self._description, learning=learning), learning

    def network(self) -> Network:
        """The network to play with: a running average of the learned weights."""
        if self._network is None:
            arrays = learnable_arrays(self._average)
            for name in arrays:
                if name.startswith(f"{self._head}."):
                    arrays[name] = arrays[name] * self._unit.numpy()
            self._network = self._start.with_arrays(arrays)
        return self._network

    def candidate(self) -> Policy:
        return Policy(self._description, self.network())

    def probes(self) -> bytes:
        return self._recent()[0].tobytes()

    def stay_near(self, proven: Policy | None) -> None:
        self._region = trust_region(proven, self.random) if proven else None

    def servable(self) -> Policy:
        if not len(self.replay):
            return Policy(
                self._description, self._region.proven if self._region else self.network()
            )
        (recent, illegal), network = self._recent(), self.network()
        with np.errstate(all="ignore"):
            largest = float(abs(network.forward(recent[:256])).max())
            reward = float(self.learning.shaped(np.float32(self._largest_reward)))
        if not math.isfinite(self._error):
            raise ArithmeticError(f"the candidate overflowed, on rewards of up to {reward:.3g}")
        if not is_plausible(largest, reward, self.learning.gamma, self._start_size):
            raise ArithmeticError(
                f"the candidate's values reached {largest:.3g}, which rewards of up to "
                f"{reward:.3g} cannot explain"
            )
        near = self._region.towards(network, recent, illegal) if self._region else network
        return Policy(self._description, near)

    def _recent(self) -> tuple[Array, Array]:
        """Some states that were reached, and the actions that were illegal in each."""
        rows = self.replay.sample(min(len(self.replay), probe_count(self._start)), self.random)
        return self.replay.next_state[rows], self.replay.next_illegal[rows]

    def _remember(self, transitions: Sequence[Transition]) -> None:
        self.replay.add(transitions)
        self._new_inputs.follow(transitions, (self._online, self._target, self._average))
        self._largest_reward = max([self._largest_reward, *(abs(t.reward) for t in transitions)])

    def learn(self, transitions: Sequence[Transition], seconds: float = math.inf) -> float:
        """Adds to replay, and takes the updates that are due."""
        deadline = time.monotonic() + seconds
        measuring = self.seen < self.learning.scaling_steps
        self._remember(transitions)
        self.seen += len(transitions)
        if not transitions or self.seen < self.learning.warm_up:
            return 0.0
        if measuring and self.seen >= min(1.25 * self._measured, self.learning.scaling_steps):
            self._measured = self.seen
            self.measure_inputs()
            self._measure_rewards()
        self._owed += len(transitions) * self.learning.updates_per_transition
        # Never none, so that a single transition shows in the values.
        due, self._owed = max(1, int(self._owed)), self._owed % 1
        self.update(due + self._backlog, deadline)
        return self._error

    @property
    def has_work(self) -> bool:
        return self._backlog > 0

    def work(self, seconds: float) -> None:
        self.update(self._backlog, time.monotonic() + seconds)

    def forget(self, transitions: Sequence[Transition]) -> None:
        """What the weights have taken from them fades as it learns on."""
        self.replay.remove({step.sender for step in transitions})
        self._backlog = self._backlog if len(self.replay) else 0

    def uncertainty(self) -> Uncertainty:
        """A softmax as wide as the TD errors has no scale of its own, and narrows by itself."""
        if self._has_no_idea():
            # Held actions reach states that jitter cannot. How long suits a game is not known.
            longest = min(1 + self.seen / 20, _LONGEST_HOLD)
            return Uncertainty(1.0, hold=1 - longest ** -(Random(self.seen // 64).random() ** 0.5))
        if not (temperature := _TEMPERATURE * self._usual_error) or not len(self.replay):
            return Uncertainty()
        states, illegal = (column[:256] for column in self._recent())
        q_values = np.where(illegal, -np.inf, self.network().forward(states)).astype(float)
        weights = np.exp((q_values - q_values.max(axis=1, keepdims=True)) / temperature)
        return Uncertainty(float(1 - np.mean(1 / weights.sum(axis=1))), temperature)

    def _has_no_idea(self) -> bool:
        """Whether it has yet to see what tells actions apart or, where steps cost, has lost it."""
        if self._began_blank and self.seen < _RANDOM_STEPS:
            return True
        replay = self.replay
        latest = np.arange(max(replay.added - len(replay), replay.added - _RECENT), replay.added)
        latest %= replay.capacity
        rewards, ended = replay.reward[latest], replay.terminated[latest]
        usual = float(np.median(rewards)) if len(latest) else 0.0
        signals = int(np.count_nonzero((rewards != usual) | (ended & (usual != 0))))
        self._began_blank = self._began_blank and signals < _SIGNALS and usual <= 0
        if self._began_blank or usual >= 0 or len(latest) < _RECENT:
            return self._began_blank
        # Where steps cost and endings are rare, some stretches of play go on looking for them.
        return Random(self.seen // _STRETCH).random() > signals / _ENOUGH_ENDINGS

    def update(self, due: int, deadline: float = math.inf) -> None:
        """Gradient steps on what is in replay. Some of those that do not fit are left for later."""
        errors: list[float] = []
        with np.errstate(all="ignore"):
            while due and not (errors and time.monotonic() > deadline):
                updates = min(due, ROUND, self.learning.target_every)
                errors.append(self._round(updates))
                due -= updates
        self._network, self._error = None, sum(errors) / len(errors)
        self._backlog = min(due, _MOST_BACKLOG)
        if math.isfinite(self._error):
            weight = len(errors) / min(self.updates / ROUND + 1, 20) if self._usual_error else 1
            self._usual_error += min(weight, 1) * (self._error - self._usual_error)

    def _round(self, updates: int) -> float:
        learning, replay = self.learning, self.replay
        rows = replay.sample(updates * learning.batch_size, self.random)
        chooser = self._q(self._online if learning.double else self._target)
        targets_of = uncut_targets if self._sees_pixels else n_step_targets
        targets = targets_of(replay, rows, chooser, self._q(self._target), learning)
        unit = float(self._unit)
        columns = (replay.state[rows], replay.action[rows, None], targets[:, None] / unit)
        batches = (torch.split(self._tensor(column), learning.batch_size) for column in columns)
        for states, actions, wanted in zip(*batches, strict=True):
            q_values = self._online(states.float())
            loss = dqn_loss(q_values, actions, wanted, learning)
            self._descend(loss)
        self.loss = float(loss.detach())
        self.updates += updates
        online = self._weights["online"]
        if self.updates % learning.target_every < updates:
            self._weights["target"].lerp_(online, learning.target_rate)
        self._weights["average"].lerp_(online, 1 - (1 - learning.average_rate) ** (updates / ROUND))
        return unit * float((q_values.detach().gather(1, actions) - wanted).abs().mean())

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def _q(self, module: nn.Module) -> QFunction:
        def q_values(states: Array) -> Array:
            if len(states) > self._rows_at_once:
                parts = np.array_split(states, -(-len(states) // self._rows_at_once))
                return np.concatenate([q_values(part) for part in parts])
            with torch.no_grad():
                values: Array = module(self._tensor(states).float()).cpu().numpy()
            return values * float(self._unit)

        return q_values

    def _descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        # The functional form: torch.optim.Adam would spend a second importing the compiler.
        adam(
            [self._weights["online"]],
            [torch.cat([gradient.reshape(-1) for gradient in gradients])],
            [self._adam["momentum"]],
            [self._adam["variance"]],
            [],
            [self._adam["steps"]],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning.learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def measure_inputs(self) -> None:
        """Standardises the inputs by what is in replay.

        If it began with a scale, its weights rest on that, so only a hopeless one is replaced.
        """
        if not isinstance(self._start.layers[0], Scale):
            return
        if self._sees_pixels:
            mean, deviation = pixel_scale(self.replay, self.random)
        else:
            states = self.replay.state[: len(self.replay)].T.astype(np.float64, order="C")
            mean, deviation = states.mean(axis=1), states.std(axis=1)
        # An input that has not varied yet gives no scale but its own size.
        size = np.maximum(abs(mean), 1)
        varies = deviation > 1e-6 * size
        if self._start.is_scaled:
            centre, unit = (self._online.get_buffer(name).cpu().numpy() for name in _SCALE)
            too_wide = np.hypot(mean - centre, deviation) > _WIDEST * unit
            too_narrow = varies & (deviation < _NARROWEST * unit)
            hopeless = np.delete(too_wide | too_narrow, self._new_inputs.places)
            if len(self.replay) < _FAIR_SAMPLE or not hopeless.any():
                return
        deviation, self._network = np.where(varies, deviation, size), None
        for module in (self._online, self._target, self._average):
            for name, measured in zip(_SCALE, (mean, deviation), strict=True):
                module.get_buffer(name).copy_(torch.from_numpy(measured))

    def _measure_rewards(self) -> None:
        """As in PopArt: the unit follows the rewards, and the values stay as they were."""
        sizes = abs(self.learning.shaped(self.replay.reward[: len(self.replay)]))
        linear = isinstance(self._start.layers[self._head], Linear)
        if not (self.learning.normalize_values and linear and sizes.any()):
            return
        usual, largest = float(np.median(sizes[sizes > 0])), float(sizes.max())
        unit = usual if usual > 10 else max(largest, 1e-9) if largest < 0.1 else 1.0
        if not self._began_blank:  # or else they are noise, which should be of the rewards' size
            for module in (self._online, self._target, self._average):
                for parameter in module[self._head].parameters():
                    parameter.data *= float(self._unit) / unit
        self._unit.fill_(unit)

    def _tensors(self) -> dict[str, Tensor]:
        buffers = dict(self._online.named_buffers())
        return {**self._weights, **self._adam, **buffers, "unit": self._unit}

    def snapshot(self, with_replay: bool = False) -> Arrays:
        replay = self.replay.snapshot() if with_replay else {}
        return {
            **{name: tensor.cpu().numpy().copy() for name, tensor in self._tensors().items()},
            **{f"replay.{name}": array for name, array in replay.items()},
            "counts": np.array([self.seen, self.updates]),
        }

    def restore(self, snapshot: Arrays, replay: Sequence[Transition] = ()) -> None:
        """The replay comes from the snapshot, if it was put there, or else from transitions."""
        self._network = None
        if "replay.added" in snapshot:
            self.replay.restore({k.removeprefix("replay."): v for k, v in snapshot.items()})
        self.seen, self.updates = snapshot["counts"].tolist()
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(({"unit": 1.0} | snapshot)[name]))
        for module in (self._target, self._average):
            for name, buffer in module.named_buffers():
                buffer.copy_(self._online.get_buffer(name))
        self._remember(replay)


def _flatten(module: nn.Module) -> Tensor:
    """Makes the module's parameters views of one tensor, which one operation can then update."""
    if not list(module.parameters()):  # a frozen module, which is never asked to learn
        return torch.zeros(0)
    flat = torch.cat([one.detach().reshape(-1) for one in module.parameters()])
    nn.utils.vector_to_parameters(flat, module.parameters())
    return flat


def _device_for(network: Network, wanted: str) -> str:
    """`auto` takes a GPU only for a network large enough to repay the transfers."""
    if wanted == "cuda" and not torch.cuda.is_available():
        raise Invalid("torch finds no GPU here", "device")
    if wanted != "auto":
        return wanted
    return "cuda" if network.multiplications > 10**6 and torch.cuda.is_available() else "cpu"

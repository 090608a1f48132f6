"""Steps that have yet to reach the service, packed into batches that keep their ids."""

import secrets
import threading
from collections import deque
from typing import Any, NamedTuple

import orjson

# In one batch, and in one request.
MOST_STEPS, MOST_BYTES = 1000, 2**20
# Of all that waits.
QUEUE_BYTES = 2**26


class Step(NamedTuple):
    """States are JSON already, since the game may change its own values."""

    episode: str
    skill: float | None
    version: int | None
    state: bytes
    action: int | str
    probability: float | None
    reward: float
    next_state: bytes
    mask: list[bool] | None
    terminated: bool
    truncated: bool
    next_action: int | None


class Batch(NamedTuple):
    id: str
    steps: int
    data: bytes


class Outbox:
    """`add` may be called from any thread, and waits for nothing."""

    def __init__(self, size: int, kept: list[Batch]) -> None:
        self.dropped = 0
        self._size, self._lock = size, threading.Lock()
        self._open: deque[Step] = deque()
        self._open_bytes = 0
        self._batches = deque(kept)
        self._steps = sum(batch.steps for batch in kept)
        self._bytes = sum(len(batch.data) for batch in kept)
        # For the cache to follow: the batches that it lacks, and the ids that it can forget.
        self._unsaved: dict[str, Batch] = {}
        self._delivered: list[str] = []

    def __len__(self) -> int:
        return self._steps + len(self._open)

    def add(self, step: Step) -> bool:
        if full := len(self) >= self._size or self._bytes + self._open_bytes >= QUEUE_BYTES:
            self.dropped += 1
        else:
            self._open.append(step)
            self._open_bytes += len(step.next_state)
        return not full

    def seal(self) -> None:
        with self._lock:
            left, self._open_bytes = len(self._open), 0
            while left > 0:
                left -= self._seal_some()

    def _seal_some(self) -> int:
        steps, size = list[Step](), 0
        while self._open and len(steps) < MOST_STEPS and size < MOST_BYTES:
            self._steps += 1
            steps.append(step := self._open.popleft())
            size += len(step.next_state)
        name = secrets.token_hex(10)
        batch = Batch(name, len(steps), orjson.dumps({"id": name, "episodes": _stretches(steps)}))
        self._bytes += len(batch.data)
        self._unsaved[name] = batch
        self._batches.append(batch)
        return len(steps)

    def oldest(self) -> list[Batch]:
        """As many as fit in one request."""
        found, steps, size = list[Batch](), 0, 0
        with self._lock:
            for batch in self._batches:
                steps, size = steps + batch.steps, size + len(batch.data)
                if found and (steps > MOST_STEPS or size > MOST_BYTES):
                    break
                found.append(batch)
        return found

    def remove(self, oldest: list[Batch]) -> None:
        with self._lock:
            for batch in oldest:
                self._batches.popleft()
                self._steps, self._bytes = self._steps - batch.steps, self._bytes - len(batch.data)
                if not self._unsaved.pop(batch.id, None):
                    self._delivered.append(batch.id)

    def changes(self) -> tuple[list[Batch], list[str]]:
        """The batches that are new since this was last asked, and the ids that are gone."""
        with self._lock:
            found = list(self._unsaved.values()), self._delivered
            self._unsaved, self._delivered = {}, []
        return found


def _stretches(steps: list[Step]) -> list[dict[str, Any]]:
    """A stretch is steps of one episode that follow each other, chosen by one version and skill."""
    runs: list[list[Step]] = []
    latest: dict[str, list[Step]] = {}
    for step in steps:
        run = latest.get(step.episode)
        if not (run and run[-1].next_state is step.state and run[-1][:3] == step[:3]):
            runs.append(run := [])
            latest[step.episode] = run
        run.append(step)
    return list(map(_stretch, runs))


def _stretch(run: list[Step]) -> dict[str, Any]:
    _, _, _, _, actions, chances, rewards, later, masks, *_ = zip(*run, strict=True)
    last = run[-1]
    stretch = {
        "episode": last.episode,
        "states": orjson.Fragment(b"[%b,%b]" % (run[0].state, b",".join(later))),
        "actions": actions,
        "rewards": rewards,
        "version": last.version,
        "skill": last.skill,
        "probabilities": last.version and chances,
        "masks": masks if masks.count(None) < len(masks) else None,
        "next_action": last.next_action,
        "terminated": last.terminated or None,
        "truncated": last.truncated or None,
    }
    return {name: value for name, value in stretch.items() if value is not None}

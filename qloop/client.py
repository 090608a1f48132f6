"""The Python client: one player's loop of two calls, which never waits past its deadline."""

import logging
import os
import random
import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any
from urllib.parse import quote

import orjson
import urllib3

logger = logging.getLogger(__name__)

Mask = Sequence[bool | int] | None
Message = dict[str, Any]

_BATCH = 200
_QUERIES_AT_ONCE = 4
_REQUEST_SECONDS = 10


class Refused(Exception):
    """The service found fault with a message. Sending it again would not help."""


def any_legal(_state: Any, mask: Mask) -> int:
    """The default fallback: a random legal action or, with no mask, the first action."""
    return 0 if mask is None else random.choice([at for at, legal in enumerate(mask) if legal])


class Client:
    """One player. Use it from one thread, and give each player its own.

    A call that has no answer within `deadline` seconds returns `fallback(state, mask)`. Transitions
    that could not be delivered wait in a queue of `queue_size`, and are sent again in order.
    """

    def __init__(
        self,
        policy: str,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        deadline: float = 1.0,
        fallback: Callable[[Any, Mask], int] = any_legal,
        queue_size: int = 10_000,
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ValueError(
                f"expected a name, and then a URL such as http://localhost:8000, got {url!r}"
            )
        self.key = key or os.environ.get("QLOOP_KEY")
        self.deadline, self.fallback = deadline, fallback
        # How many actions were fallbacks, and how many transitions a full queue turned away.
        self.fallbacks = self.dropped = 0
        self._url = f"{url.rstrip('/')}/v1/policies/{quote(policy, safe='')}"
        self._http = urllib3.PoolManager(retries=False, timeout=_REQUEST_SECONDS, maxsize=5)
        self._queries = ThreadPoolExecutor(_QUERIES_AT_ONCE)
        self._asking = threading.Semaphore(_QUERIES_AT_ONCE)
        self._prefix, self._count = secrets.token_hex(8), 0
        # The state that the player is in, and what is known of the action chosen for it.
        self._last: Message | None = None
        self._queue: deque[tuple[Message, Future[Message]]] = deque()
        self._queue_size, self._changed = queue_size, threading.Condition()
        self._refusal: Refused | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._deliver, daemon=True).start()

    def create(self, actions: int | Sequence[str], **blank: Any) -> None:
        """Makes the policy unless it exists: a table or, given `state_size`, a network.

        Only an admin key makes one. With any other, this checks that it is there.
        """
        kind = "dqn" if "state_size" in blank else "table"
        status, reply, _ = self._request("PUT", "", {"kind": kind, "actions": actions, **blank})
        if status == 403:
            status = self._request("POST", "/q", {"states": []})[0]
        if status not in (200, 201):
            raise Refused(reply["detail"])

    def begin(self, state: Any, mask: Mask = None) -> int:
        """Starts an episode, and gives its first action."""
        query = {"state": _frozen(state), "mask": _frozen(mask), "episode": self._name()}
        return self._choose(query, self._ask(query), state, mask)

    def step(
        self,
        reward: float,
        state: Any = None,
        mask: Mask = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        played: int | str | None = None,
    ) -> int | None:
        """Reports what the last action led to, and gives the next: None if the episode is over.

        `played` is the action really played, by index or name, if that was not the one given.
        """
        if self._last is None:
            raise RuntimeError("no episode is under way: call begin() first")
        last, self._last = self._last, None
        if played is not None and played != last["action"]:
            action = played if isinstance(played, str) else int(played)
            last = {"state": last["state"], "episode": last["episode"], "action": action}
        query = {"state": _frozen(state), "mask": _frozen(mask), "episode": last["episode"]}
        outcome = {
            "reward": float(reward),
            "next_state": query["state"],
            "next_mask": query["mask"],
        }
        ending = {"terminated": bool(terminated), "truncated": bool(truncated)}
        reply = self._report(last | outcome | ending | {"id": self._name()})
        if terminated or truncated:
            self._await(reply)
            return None
        return self._choose(query, reply or self._ask(query), state, mask)

    def close(self, seconds: float = 10.0) -> int:
        """Waits for the queue to empty. Returns how many transitions were never delivered."""
        with self._changed:
            self._changed.wait_for(lambda: not self._queue, seconds)
            self._closed.set()
            self._changed.notify_all()
        self._queries.shutdown(wait=False)
        self._await(None)
        return len(self._queue) + self.dropped

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        if undelivered := self.close():
            logger.warning("%d transitions never reached %s", undelivered, self._url)

    def _name(self) -> str:
        self._count += 1
        return f"{self._prefix}-{self._count:09}"

    def _choose(self, query: Message, reply: Future[Message] | None, state: Any, mask: Mask) -> int:
        answer = self._await(reply)
        if "action" not in answer:
            if not self.fallbacks:
                logger.warning("playing a fallback: %s", answer.get("detail", "no answer in time"))
            self.fallbacks += 1
            answer = {"action": int(self.fallback(state, mask))}
        chosen: Message = {
            name: answer[name] for name in ("action", "probability", "version") if name in answer
        }
        self._last = {"state": query["state"], "episode": query["episode"], **chosen}
        return int(answer["action"])

    def _await(self, reply: Future[Message] | None) -> Message:
        """A late reply is never looked at. A refusal is raised by the first call to find it."""
        try:
            answer = reply.result(self.deadline) if reply else {}
        except TimeoutError:
            answer = {}
        if refusal := self._refusal:
            self._refusal = None
            raise refusal
        return answer

    def _ask(self, query: Message) -> Future[Message] | None:
        """An action with no transition: to begin with, or while transitions are queued."""

        def ask() -> Message:
            try:
                return self._request("POST", "/step", query, refuses=True)[1]
            finally:
                self._asking.release()

        return self._queries.submit(ask) if self._asking.acquire(blocking=False) else None

    def _report(self, transition: Message) -> Future[Message] | None:
        """Queues it. If nothing is before it, its own reply will bring the next action."""
        with self._changed:
            if len(self._queue) >= self._queue_size:
                self.dropped += 1
                return None
            reply: Future[Message] = Future()
            self._queue.append((transition, reply))
            self._changed.notify_all()
            return reply if len(self._queue) == 1 else None

    def _deliver(self) -> None:
        pause, singly = 0.0, 0
        while not self._closed.wait(pause):
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self._closed.is_set())
                some = list(islice(self._queue, 1 if singly else _BATCH))
            if not some:
                return
            (first, reply), single = some[0], len(some) == 1
            route, body = (
                ("/step", first)
                if single
                else ("/transitions?wait=stored", [one for one, _ in some])
            )
            status, answer, retry_after = self._request("POST", route, body, refuses=single)
            if _worth_retrying(status):
                pause = max(retry_after, min(2 * pause + 0.05, 5) * random.uniform(0.8, 1))
            elif status >= 400 and not single:
                # One of them is at fault, and the rest must get through.
                pause, singly = 0, len(some)
            else:
                pause, singly = 0, max(0, singly - 1)
                with self._changed:
                    for _ in some:
                        self._queue.popleft()
                    self._changed.notify_all()
            if not reply.done():
                reply.set_result(answer)

    def _request(
        self, method: str, route: str, body: Any, refuses: bool = False
    ) -> tuple[int, Message, float]:
        """The status, or 0 if there was no answer; the reply; and the seconds of Retry-After."""
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            reply = self._http.request(
                method, self._url + route, orjson.dumps(body), headers=headers
            )
            answer = orjson.loads(reply.data)
        except (urllib3.exceptions.HTTPError, orjson.JSONDecodeError) as error:
            return 0, {"detail": f"no answer from {self._url}: {error}"}, 0
        if refuses and 400 <= reply.status < 500 and reply.status not in (408, 429):
            self._refusal = Refused(answer.get("detail"))
        wait = reply.headers.get("Retry-After", "")
        return reply.status, answer, int(wait) if wait.isdigit() else 0


def _worth_retrying(status: int) -> bool:
    """401 too: the key may be an expired token, which the game can replace."""
    return status in (0, 401, 408, 429) or status >= 500


def _frozen(value: Any) -> orjson.Fragment:
    """As JSON now, since the game may change the value before it is sent."""
    return orjson.Fragment(orjson.dumps(value, default=lambda array: array.tolist()))

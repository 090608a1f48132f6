"""What all of a client's players share: a thread that talks to the service, and one that saves."""

import atexit
import math
import random
import threading
import time
from concurrent.futures import Future
from typing import NamedTuple
from weakref import WeakSet

import orjson

from .cache import Cache
from .errors import Refused, logger
from .local import Json, LocalCopy
from .outbox import Batch, Outbox, Step
from .service import Reply, Service

# How often steps are saved and, by a local client, sent; and how often its copy is saved.
_TICK_SECONDS, _SAVE_COPY_SECONDS = 0.25, 30
# How long the questions of one frame are gathered for, when nobody is waiting for them.
_GATHER_SECONDS = 0.002
# The first download waits so long for a call of `create`.
_CREATE_SECONDS = 0.05
_MOST_QUERIES, _LONGEST_PAUSE = 1000, 5
# On closing, a service that is silent for so long is taken to be away.
_SILENT_SECONDS = 1.0
# What reading a reply of the wrong form raises.
_UNUSABLE = (LookupError, TypeError, ValueError)

_links: WeakSet["Link"] = WeakSet()


class _Play(NamedTuple):
    """One request to `/play`. Its body is empty if there is nothing to send."""

    asked: list[tuple[Json, Future[Json]]]
    batches: list[Batch]
    body: bytes


class Link:
    def __init__(
        self,
        service: Service,
        outbox: Outbox,
        cache: Cache | None,
        copy: LocalCopy | None,
        local: bool,
    ) -> None:
        self.service, self.outbox, self.copy, self.local = service, outbox, copy, local
        self.refusal: Refused | None = None
        # How many actions this build of the game has, once it has said.
        self.known_actions: int | None = None
        self._cache, self._saved_copy, self._kept = cache, copy, False
        self._changed, self._stopped = threading.Condition(), threading.Event()
        # For each player, its latest question.
        self._queries: dict[object, tuple[Json, Future[Json]]] = {}
        self._creation: tuple[bytes, Future[Reply]] | None = None
        # What a caller began, and could not wait for.
        self._unfinished: _Play | None = None
        # When each kind of request is next due, and when the one under way began.
        self._ask_at, self._send_at, self._retry_at, self._asked_at = math.inf, 0.0, 0.0, math.inf
        self._download_at = time.monotonic() + _CREATE_SECONDS if local else math.inf
        self._pause, self._failures, self._abandoned = 0.0, 0, False
        self._said: set[str] = set()
        if copy:
            copy.allow_unknown(self._warn_of_unknown)
        self._saver = threading.Thread(target=self._save, name="qloop-cache", daemon=True)
        threading.Thread(target=self._talk, name="qloop", daemon=True).start()
        if cache:
            self._saver.start()
        _links.add(self)

    def is_stalled(self, seconds: float) -> bool:
        return self._stopped.is_set() or time.monotonic() - self._asked_at > seconds

    def report(self, step: Step) -> None:
        if self._stopped.is_set():
            self.outbox.dropped += 1
            self.warn_once("the client is closed, so its steps are dropped")
        elif not self.outbox.add(step):
            self.warn_once("the queue is full, so new steps are dropped: see `queue_size`")

    def ask(self, player: object, query: Json, waits: bool) -> Future[Json]:
        """An empty query only has the steps so far sent. The answer is empty if there is none.

        A caller that `waits` goes on to call `wait`, which is what sends the query.
        """
        answer: Future[Json] = Future()
        with self._changed:
            self._queries[player] = query, answer
            if (due := time.monotonic() + _GATHER_SECONDS) < self._ask_at:
                self._ask_at = due
                if not waits:
                    self._changed.notify_all()
        return answer

    def wait(self, answer: Future[Json], until: float) -> Json:
        """If the line is free, the caller makes the request itself, which wakes no thread."""
        if not answer.done():
            with self._changed:
                is_free = not (
                    self._asked_at < math.inf or self._creation or self._stopped.is_set()
                )
                if is_free:
                    asked = self._take_line()
                elif self._queries:
                    self._ask_at = 0
                    self._changed.notify_all()
            if is_free:
                self._play_by(asked, until)
        try:
            return answer.result(max(0, until - time.monotonic()))
        except TimeoutError:
            return {}

    def create(self, blank: Json) -> Future[Reply]:
        """It is tried until the service answers. The future has the first reply."""
        first: Future[Reply] = Future()
        with self._changed:
            self._creation, self._retry_at = (orjson.dumps(blank), first), 0
            self._changed.notify_all()
        return first

    def warn_once(self, text: str) -> None:
        if text not in self._said and len(self._said) < 100:
            self._said.add(text)
            logger.warning("%s", text)

    def _warn_of_unknown(self, what: str) -> None:
        self.warn_once(
            f"the local copy does not know {what}, and plays on until it has a newer one"
        )

    def close(self, seconds: float | None) -> int:
        """Returns how many steps are neither delivered nor kept."""
        if not self._stopped.is_set():
            self._drain(seconds)
            self._stop()
        if self._cache:
            self._saver.join()
        return self.outbox.dropped + len(self.outbox) * (not self._kept)

    def abandon(self) -> None:
        """Nobody can use it any more. It waits for nothing, since the collector may call it."""
        self._abandoned = True

    def finish(self) -> None:
        was_open = not self._stopped.is_set()
        if (lost := self.close(None)) and was_open:
            logger.warning("%d transitions never reached %s", lost, self.service.url)

    def _drain(self, seconds: float | None) -> None:
        """With no time limit, it waits for as long as the service takes what it is sent."""
        until, failures = time.monotonic() + (seconds or 0), self._failures
        with self._changed:
            self._retry_at, self._download_at = 0, math.inf
            while len(self.outbox):
                self._send_at = 0
                self._changed.notify_all()
                if seconds is None:
                    held_up = (
                        self._failures > failures
                        or self._retry_at > time.monotonic() + _SILENT_SECONDS
                    )
                    if held_up or self.is_stalled(_SILENT_SECONDS):
                        return
                elif time.monotonic() > until:
                    return
                self._changed.wait(0.01)

    def _stop(self) -> None:
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()

    def _save(self) -> None:
        assert self._cache
        copy_at, stopped = 0.0, False
        while not stopped:
            stopped = self._stopped.wait(_TICK_SECONDS)
            self.outbox.seal()
            self._cache.write(*self.outbox.changes())
            copy = self.copy
            if copy and copy is not self._saved_copy and (stopped or time.monotonic() > copy_at):
                self._cache.write_copy(copy)
                self._saved_copy, copy_at = copy, time.monotonic() + _SAVE_COPY_SECONDS
        self._kept = self._cache.works
        self._cache.close()

    def _talk(self) -> None:
        while not self._stopped.is_set():
            if self._abandoned:
                self._abandoned = False
                threading.Thread(target=self.finish, daemon=True).start()
            with self._changed:
                now, unfinished, self._unfinished = time.monotonic(), self._unfinished, None
                sends_at = max(self._retry_at, self._send_at if len(self.outbox) else math.inf)
                creates_at = self._retry_at if self._creation else math.inf
                downloads_at = max(self._retry_at, self._download_at)
                if not unfinished:
                    due = min(self._ask_at, sends_at, creates_at, downloads_at)
                    if self._asked_at < math.inf:  # a caller has the line
                        due = math.inf
                    if due > now:
                        self._changed.wait(min(due - now, _TICK_SECONDS))
                        continue
                    asked = self._take_line()
            try:
                if unfinished:
                    self._play(unfinished)
                    continue
                if creates_at <= now:
                    self._create()
                if asked or sends_at <= now:
                    self._play(self._next_play(asked))
                if downloads_at <= now and not self._creation:
                    self._asked_at = time.monotonic()
                    self._download()
            except _UNUSABLE as error:
                self._retry_after_unusable(error)
            finally:
                self._asked_at = math.inf
        self.service.close()

    def _take_line(self) -> list[tuple[Json, Future[Json]]]:
        """With the lock held. Gives the questions for the next request."""
        asked = [self._queries.pop(one) for one in list(self._queries)[:_MOST_QUERIES]]
        self._ask_at, self._asked_at = 0 if self._queries else math.inf, time.monotonic()
        return asked

    def _play_by(self, asked: list[tuple[Json, Future[Json]]], until: float) -> None:
        """On a caller's thread, which has the line. However that ends, the line is passed on."""
        unfinished = None
        try:
            play = unfinished = self._next_play(asked)
            if play.body and (reply := self.service.post_by("/play", play.body, until)):
                unfinished = None
                self._answer(play, reply)
        except _UNUSABLE as error:
            self._retry_after_unusable(error)
        finally:
            with self._changed:
                self._unfinished = unfinished
                if not unfinished:
                    self._asked_at = math.inf
                if unfinished or self._queries or self._creation or len(self.outbox):
                    self._changed.notify_all()

    def _create(self) -> None:
        assert self._creation
        body, first = self._creation
        reply = self.service.request("PUT", "", body)
        if reply.body.get("exists"):
            reply = Reply(200, {})
        if not self._must_retry(reply):
            self._creation = None
            if reply.status >= 400:
                self._refuse(reply.detail)
            elif self.local:
                self._download()
        if not first.done():  # as it is on a later try
            first.set_result(reply)

    def _next_play(self, asked: list[tuple[Json, Future[Json]]]) -> _Play:
        batches: list[Batch] = []
        if time.monotonic() >= self._retry_at and not self._creation:
            self.outbox.seal()
            batches = self.outbox.oldest()
        queries = [query for query, _ in asked if query]
        sealed = [orjson.Fragment(batch.data) for batch in batches]
        message = {"batches": sealed, "queries": queries, "known_actions": self.known_actions}
        return _Play(asked, batches, orjson.dumps(message) if batches or queries else b"")

    def _play(self, play: _Play) -> None:
        reply = self.service.request("POST", "/play", play.body) if play.body else Reply(200, {})
        self._answer(play, reply)

    def _answer(self, play: _Play, reply: Reply) -> None:
        self._settle(reply, play.batches)
        choices = iter(reply.body.get("choices", ()))
        for query, answer in play.asked:
            answer.set_result(next(choices, {}) if query else {})

    def _settle(self, reply: Reply, batches: list[Batch]) -> None:
        # The policy, or the right to teach it, may yet come back.
        if reply.status == 401:
            self.warn_once(reply.detail)
        elif reply.status in (403, 404):
            if reply.status == 404 and self._creation:
                self._retry_at = 0
            else:
                self._refuse_once(reply.detail)
            reply = reply._replace(status=503)
        if not batches or self._must_retry(reply):
            return
        refused = reply.status >= 400
        if lost := sum(one.steps for one in batches) if refused else reply.body.get("rejected", 0):
            self.outbox.dropped += lost
            self._refuse(reply.detail if refused else reply.body["errors"][0])
        self.outbox.remove(batches)
        self._send_at = 0 if self.outbox.oldest() else time.monotonic() + _TICK_SECONDS

    def _download(self) -> None:
        held = self.copy.document["tag"] if self.copy else ""
        reply, wait = self.service.request("GET", "/local", held=held), _LONGEST_PAUSE
        if reply.status == 200:
            try:
                self.copy = LocalCopy(reply.body, self.copy)
            except _UNUSABLE as error:
                self._refuse_once(f"the download cannot be used: {error!r}")
        if reply.status in (200, 304) and self.copy:
            self.copy.allow_unknown(None)
            wait = self.copy.document["refresh_seconds"]
        elif reply.is_temporary or reply.status == 404:  # it may be about to be created
            self.warn_once(reply.detail if reply.status else f"no answer from {self.service.url}")
            wait = 2
        else:
            self._refuse_once(reply.detail)
        self._download_at = time.monotonic() + max(wait, reply.retry_after)

    def _must_retry(self, reply: Reply) -> bool:
        if not reply.is_temporary:
            self._pause = 0
            return False
        if reply.status != 429:
            self._failures += 1
            self.warn_once(reply.detail if reply.status else f"no answer from {self.service.url}")
        self._pause = min(2 * self._pause + 0.05, _LONGEST_PAUSE) * random.uniform(0.8, 1)
        self._retry_at = time.monotonic() + max(self._pause, reply.retry_after)
        return True

    def _retry_after_unusable(self, error: Exception) -> None:
        self._must_retry(Reply(502, {"detail": f"a reply cannot be used: {error!r}"}))

    def _refuse_once(self, detail: str) -> None:
        if detail not in self._said:
            self._refuse(detail)
            self._said.add(detail)

    def _refuse(self, detail: str) -> None:
        """A local player's frame goes on, whatever becomes of its steps."""
        self.refusal = Refused(detail)
        if self.local:
            self.warn_once(detail)


@atexit.register
def _finish_all() -> None:
    for link in list(_links):
        link.finish()

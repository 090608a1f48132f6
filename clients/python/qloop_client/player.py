"""One character's loop of two calls: `begin`, and then `step` until the episode is over."""

import random
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from .errors import Refused
from .link import Link
from .local import Json, LocalCopy, Mask, Query
from .outbox import Step


@dataclass
class Shared:
    """A client's link and settings. The link ends once no player has this."""

    link: Link
    deadline: float
    fallback: Callable[[Any, Mask], int]
    fallbacks: int = 0
    names: list[str] | None = None
    skill: float | None = None


class Choice(NamedTuple):
    action: int
    # Both are None unless the policy chose it for this very state.
    probability: float | None = None
    version: int | None = None
    name: str | None = None


class Player:
    """Use each from one thread at a time."""

    def __init__(self, shared: Shared, report: bool = True, skill: float | None = None) -> None:
        self._shared, self._reports, self._skill = shared, report, checked_skill(skill)
        # The skill that the last action was asked for at.
        self._asked_skill: float | None = None
        self._episode, self._state, self._choice = "", b"", Choice(0)
        # The version on trial, if this episode is one of its own.
        self._challenger = 0
        # Remote: the question that is under way, and the newest answer that has come.
        self._asking: tuple[Any, list[bool] | None] = (None, None)
        self._answer: Future[Json] | None = None
        self._newest: list[int] = []

    @property
    def skill(self) -> float | None:
        """From 0, random play, to 1, its best. Unless it has its own, a player has its client's."""
        return self._shared.skill if self._skill is None else self._skill

    @skill.setter
    def skill(self, skill: float | None) -> None:
        self._skill = checked_skill(skill)

    def begin(self, state: Any, mask: Mask = None) -> int:
        """Starts an episode, and gives its first action."""
        self._begin(state, mask, True)
        return self._result(time.monotonic() + self._shared.deadline) or 0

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
        self._step(True, reward, state, mask, terminated, truncated, played)
        return self._result(time.monotonic() + self._shared.deadline)

    def begin_now(self, state: Any, mask: Mask = None) -> int:
        """As `begin`, but never waits. Remotely, that gives the answer to an earlier state."""
        self._begin(state, mask, False)
        return self._result(None) or 0

    def step_now(
        self,
        reward: float,
        state: Any = None,
        mask: Mask = None,
        *,
        terminated: bool = False,
        truncated: bool = False,
        played: int | str | None = None,
    ) -> int | None:
        """As `step`, but never waits. Remotely, that gives the answer to an earlier state."""
        self._step(False, reward, state, mask, terminated, truncated, played)
        return self._result(None)

    def _begin(self, state: Any, mask: Mask, waits: bool) -> None:
        copy, self._state = self._shared.link.copy, _frozen(state)
        self._episode = secrets.token_hex(8)
        on_trial = copy and self._reports and random.random() < copy.share
        self._challenger = copy.challenger if copy and on_trial else 0
        self._ask(state, _flags(mask), None, waits)

    def _step(
        self,
        waits: bool,
        reward: float,
        state: Any = None,
        mask: Mask = None,
        terminated: bool = False,
        truncated: bool = False,
        played: int | str | None = None,
    ) -> None:
        if not (episode := self._episode):
            raise RuntimeError("no episode is under way: call begin() first")
        link, last, before = self._shared.link, self._choice, self._state
        reward, flags, action = float(reward), _flags(mask), self._played(played)
        self._state, over = _frozen(state), terminated or truncated
        previous, skill = action if isinstance(action, int) else None, self._asked_skill
        if over:
            self._episode, self._answer = "", None
        elif link.local:
            self._ask(state, flags, previous, waits)
        if self._reports:
            chance, version = last[1:3] if action == last.action else (None, None)
            following = self._choice.action if link.local and not over else None
            outcome = (reward, self._state, flags, bool(terminated), bool(truncated), following)
            link.report(Step(episode, skill, version, before, action, chance, *outcome))
        if link.local:
            return
        if not over:
            self._ask(state, flags, action, waits)
        elif self._reports:
            self._answer = link.ask(self, {}, waits)

    def _played(self, played: int | str | None) -> int | str:
        if played is None or played == self._choice.name:
            return self._choice.action
        if not isinstance(played, str):
            return int(played)
        shared = self._shared
        names = shared.names or (shared.link.copy and shared.link.copy.names) or []
        return names.index(played) if played in names else played

    def _ask(self, state: Any, mask: list[bool] | None, previous: Any, waits: bool) -> None:
        link, self._asked_skill = self._shared.link, self.skill
        if link.local:
            self._choose_locally(link.copy, state, mask, previous)
            return
        query = {"state": orjson.Fragment(self._state), "mask": mask, "skill": self.skill}
        query_more = {"episode": self._episode, "previous": previous}
        self._asking = state, mask
        self._answer = link.ask(
            self, query | (query_more if self._reports else {"epsilon": 0}), waits
        )
        newest = self._newest
        self._answer.add_done_callback(lambda answer: _note(answer.result(), newest))

    def _choose_locally(
        self, copy: LocalCopy | None, state: Any, mask: list[bool] | None, previous: int | None
    ) -> None:
        if copy is None:
            self._fall_back(state, mask)
            return
        if self._asked_skill not in (None, 1):
            self._challenger = 0
        version = copy.challenger if self._challenger == copy.challenger > 0 else copy.version
        manner = self._shared.link.known_actions, self._asked_skill, self._reports
        episode, self._episode = self._episode, ""  # which a refusal ends
        chosen = copy.choose(Query(orjson.loads(self._state), mask, previous, *manner), version)
        self._episode = episode
        if chosen:
            self._choice = Choice(*chosen, version)
        else:
            self._fall_back(state, mask)

    def _result(self, until: float | None) -> int | None:
        """A refusal is raised by the first call to find it."""
        link, pending, self._answer = self._shared.link, self._answer, None
        answer: Json = {}
        if pending and until is not None and not link.is_stalled(self._shared.deadline):
            answer = link.wait(pending, until)
        refusal, link.refusal = (None, link.refusal) if link.local else (link.refusal, None)
        if refusal or "detail" in answer:
            self._episode = ""
            raise refusal or Refused(answer["detail"])
        if not self._episode:
            return None
        if "action" in answer:
            self._choice = Choice(*(answer[name] for name in _ANSWER))
        elif pending:
            state, mask = self._asking
            if until is None and self._newest and (mask is None or mask[self._newest[0]]):
                self._choice = Choice(self._newest[0])
            else:
                self._fall_back(state, mask)
        return self._choice.action

    def _fall_back(self, state: Any, mask: Mask) -> None:
        shared = self._shared
        shared.link.warn_once(f"playing a fallback, with no answer from {shared.link.service.url}")
        shared.fallbacks += 1
        self._choice = Choice(int(shared.fallback(state, mask)))


_ANSWER = ("action", "probability", "version", "action_name")


def checked_skill(skill: float | None) -> float | None:
    if skill is not None and not 0 <= skill <= 1:
        raise ValueError(f"expected a skill from 0 to 1, got {skill}")
    return None if skill is None else float(skill)


def _note(answer: Json, newest: list[int]) -> None:
    newest[:] = [answer["action"]] if "action" in answer else []


def _flags(mask: Mask) -> list[bool] | None:
    return None if mask is None else list(map(bool, mask)) or None


def _frozen(value: Any) -> bytes:
    return orjson.dumps(value, default=listed)


def listed(array: Any) -> Any:
    return array.tolist()

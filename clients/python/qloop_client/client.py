"""A game's connection to one policy."""

import os
import random
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from .cache import Cache
from .errors import Refused
from .link import Link
from .local import LocalCopy, Mask
from .outbox import Outbox
from .player import Player, Shared, checked_skill, listed
from .service import Key, Service

_QUEUE, _LOCAL_QUEUE = 10_000, 1_000_000
_CREATE_SECONDS = 3


def any_legal(_state: Any, mask: Mask) -> int:
    """The default fallback: a random legal action or, with no mask, the first action."""
    return 0 if mask is None else random.choice([at for at, legal in enumerate(mask) if legal])


class Client(Player):
    """It is one player itself, and `player()` gives more.

    With `local`, players act from a downloaded copy: at first the one in `cache_dir`, or else the
    file that was `shipped` with the game. Otherwise each action is a request, and one that takes
    over `deadline` seconds gives `fallback(state, mask)`.
    """

    def __init__(
        self,
        policy: str,
        url: str = "http://127.0.0.1:8000",
        *,
        key: Key = None,
        deadline: float = 1.0,
        fallback: Callable[[Any, Mask], int] = any_legal,
        queue_size: int | None = None,
        local: bool = False,
        cache_dir: str | Path | None = None,
        shipped: str | Path | None = None,
        skill: float | None = None,
    ) -> None:
        skill = checked_skill(skill)
        if shipped and not local:
            raise ValueError("a shipped copy is only used with local=True")
        service = Service(policy, url, key or os.environ.get("QLOOP_KEY"))
        cache = None if cache_dir is None else Cache(cache_dir, policy)
        kept, copy = cache.open() if cache else ([], None)
        if shipped:
            copy = _shipped(Path(shipped)).or_cached(copy)
        size = queue_size or (_LOCAL_QUEUE if local or cache else _QUEUE)
        link = Link(service, Outbox(size, kept), cache, copy if local else None, local)
        super().__init__(Shared(link, deadline, fallback, skill=skill))
        weakref.finalize(self._shared, link.abandon).atexit = False

    def player(self, *, report: bool = True, skill: float | None = None) -> Player:
        """Another character. Without `report` it never explores, and teaches nothing."""
        return Player(self._shared, report, skill)

    def create(self, actions: int | Sequence[str], **blank: Any) -> None:
        """Makes the policy unless it exists. `fields` or `state_size` say what its states are like.

        Without a `kind`, it is a table unless it has `state_size` or a real number with no bins.

        Only an admin key makes one. With any other, this checks that it is there, as asked for.
        If the service is away, that is done once it is back. A local client also gets its copy.
        """
        link, text = self._shared.link, orjson.dumps({"actions": actions, **blank}, default=listed)
        asked = {name: one for name, one in orjson.loads(text).items() if one is not None}
        is_network = "state_size" in asked or _has_real_number(asked.get("fields"))
        asked.setdefault("kind", "dqn" if is_network else "table")
        given = asked.get("actions")
        self._shared.names = given if type(given) is list else None
        count = int(given) if isinstance(given, (int, float)) else len(self._shared.names or ())
        link.known_actions = count if count > 0 else None
        with suppress(TimeoutError):
            if (reply := link.create(asked).result(_CREATE_SECONDS)).status == 401:
                raise Refused(reply.detail)
        self._raise_refusal(even_if_local=True)

    def step_all(self, steps: Mapping[Player, Mapping[str, Any]]) -> dict[Player, int | None]:
        """`step` for many players in one request. Each has that call's arguments, by name."""
        for player, arguments in steps.items():
            player._step(True, **arguments)
        until = time.monotonic() + self.deadline
        refusals, actions = list[Refused](), dict[Player, int | None]()
        for player in steps:
            try:
                actions[player] = player._result(until)
            except Refused as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return actions

    def close(self, seconds: float | None = None) -> int:
        """Delivers what is queued, and returns how many transitions were lost.

        It gives up as soon as the service is found to be away or, given `seconds`, after those.
        """
        lost = self._shared.link.close(seconds)
        self._raise_refusal()
        return lost

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self._shared.link.finish()
        self._raise_refusal()

    def _raise_refusal(self, even_if_local: bool = False) -> None:
        link = self._shared.link
        refusal, link.refusal = link.refusal, None
        if refusal and (even_if_local or not link.local):
            raise refusal

    @property
    def key(self) -> Key:
        """A key, a token, or a function that gives a token and is asked again once that expires."""
        return self._shared.link.service.key

    @key.setter
    def key(self, key: Key) -> None:
        self._shared.link.service.key = key

    @property
    def skill(self) -> float | None:
        """From 0 to 1, for itself and each player that has none of its own. None explores."""
        return self._shared.skill

    @skill.setter
    def skill(self, skill: float | None) -> None:
        self._shared.skill = checked_skill(skill)

    @property
    def deadline(self) -> float:
        return self._shared.deadline

    @deadline.setter
    def deadline(self, seconds: float) -> None:
        self._shared.deadline = seconds

    @property
    def fallback(self) -> Callable[[Any, Mask], int]:
        return self._shared.fallback

    @fallback.setter
    def fallback(self, fallback: Callable[[Any, Mask], int]) -> None:
        self._shared.fallback = fallback

    @property
    def fallbacks(self) -> int:
        """How many actions were fallbacks."""
        return self._shared.fallbacks

    @property
    def dropped(self) -> int:
        """How many transitions a full queue turned away, or the service refused."""
        return self._shared.link.outbox.dropped

    @property
    def version(self) -> int | None:
        """That of the local copy, once there is one."""
        copy = self._shared.link.copy
        return copy.version if copy else None


def _has_real_number(fields: Any) -> bool:
    """One with no bins, which a table cannot take."""
    for form in fields.values() if type(fields) is dict else ():
        if type(form) is not dict or "choices" in form:
            found = form == "number"
        elif "fields" in form:
            found = _has_real_number(form["fields"])
        else:
            found = form.get("type", "number") == "number" and not form.get("bins")
        if found:
            return True
    return False


def _shipped(file: Path) -> LocalCopy:
    try:
        return LocalCopy(orjson.loads(file.read_text("utf-8-sig")))
    except (LookupError, TypeError, ValueError) as error:
        how = "write one with `qloop export POLICY FILE.local`"
        raise ValueError(f"{file} is no local copy ({error!r}): {how}") from None

"""What the log holds: messages of transitions, and commands."""

import hashlib
from collections.abc import Callable, Container, Sequence
from typing import Any, cast

import msgspec

from ...models.spaces.growth import Spaces
from ...models.transitions import SentTransition, Transition


class Message(msgspec.Struct, array_like=True, gc=False):
    """Transitions that were sent, and are counted, as one."""

    sender: str
    id: str | None
    digest: int
    transitions: list[Transition]


DIGEST_BITS = 56
# Copying it is quicker than making one.
_BLANK_DIGEST = hashlib.blake2b(digest_size=DIGEST_BITS // 8)
_encode = msgspec.msgpack.Encoder().encode


def message(sender: str, message_id: str | None, transitions: list[Transition]) -> Message:
    digest = _BLANK_DIGEST.copy()
    digest.update(_encode(transitions))
    return Message(sender, message_id, int.from_bytes(digest.digest()), transitions)


class Serve(msgspec.Struct, frozen=True, tag="serve"):
    """Start over from this version."""

    version: int
    why: str
    # The version's revision, here since the version may be pruned. 0 unless this is a rollback.
    saved_at: int = 0


class Try(msgspec.Struct, frozen=True, tag="try"):
    """Put this version on trial."""

    version: int


class Save(msgspec.Struct, frozen=True, tag="save"):
    """Keep the served values as a version."""


class Configure(msgspec.Struct, frozen=True, tag="configure"):
    changes: dict[str, Any]


class Rebuild(msgspec.Struct, frozen=True, tag="rebuild"):
    """Learn again from this version, without this sender."""

    version: int
    sender: str
    ignore_rollbacks: bool = False
    # The version's revision.
    saved_at: int = 0


class Trust(msgspec.Struct, frozen=True, tag="trust"):
    """Learn from this sender whatever the others say, or screen it again."""

    sender: str
    trusted: bool


class Grow(msgspec.Struct, frozen=True, tag="grow"):
    """Take these spaces, which cover those so far."""

    spaces: Spaces


class AcceptRewards(msgspec.Struct, frozen=True, tag="accept rewards"):
    """The game's rewards have changed on purpose."""


Command = Serve | Try | Save | Configure | Rebuild | Trust | Grow | AcceptRewards


class Entry(msgspec.Struct, frozen=True):
    """A row of the log. `position` is that of its last transition, or of its command."""

    position: int
    time: float
    content: list[Message] | Command

    def messages(self) -> list[Message]:
        """A command has none."""
        return self.content if isinstance(self.content, list) else []

    def transitions(self, without: Container[str] = ()) -> list[Transition]:
        """Each with its sender."""
        found: list[Transition] = []
        for sent in self.messages():
            if sent.sender not in without:
                found += sent.transitions
                for step in cast(list[SentTransition], sent.transitions) if sent.sender else ():
                    step.sender = sent.sender
        return found


def encode(content: Sequence[Message] | Command) -> bytes:
    return _encode(content)


class _Read(Message, array_like=True, gc=False):
    transitions: list[SentTransition]  # type: ignore[assignment]


class _Unread(Message, array_like=True, gc=False):
    transitions: msgspec.Raw  # type: ignore[assignment]


decode_ids: Callable[[bytes], Sequence[Message]] = msgspec.msgpack.Decoder(list[_Unread]).decode
decode: Callable[[bytes], Any] = msgspec.msgpack.Decoder(list[_Read] | Command).decode

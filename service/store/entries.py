"""What the log holds: messages of transitions, and commands."""

import hashlib
from collections.abc import Sequence

import msgspec

from ...models.transitions import Transition


class Message(msgspec.Struct, array_like=True, gc=False):
    """Transitions that were sent, and are counted, as one."""

    sender: str
    id: str | None
    digest: int
    transitions: list[Transition]


_encode = msgspec.msgpack.Encoder().encode


def message(sender: str, message_id: str | None, transitions: list[Transition]) -> Message:
    digest = hashlib.blake2b(_encode(transitions), digest_size=7).digest()
    return Message(sender, message_id, int.from_bytes(digest), transitions)


class Serve(msgspec.Struct, frozen=True, tag="serve"):
    """Start over from this version."""

    version: int


Command = Serve


class Entry(msgspec.Struct, frozen=True):
    """A row of the log. `position` is that of its last transition, or of its command."""

    position: int
    time: float
    content: list[Message] | Command


def encode(content: Sequence[Message] | Command) -> bytes:
    return _encode(content)


decode = msgspec.msgpack.Decoder(list[Message] | Command).decode

"""The code of other people's TorchScript modules, which only ever comes from a local file.

A stored policy names such a module by its file's digest. That can pick only among the files that
this process was started with, so neither the store nor the network can supply code.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

SUFFIXES = (".pt", ".pth", ".ts", ".zip", ".pt.tar", ".pth.tar", ".cleanrl_model")

_trusted: list[Path] = []
_contents: dict[str, bytes] = {}


class MissingModule(LookupError):
    """The file that a policy's code came from is not here."""


def trust(paths: Iterable[Path]) -> None:
    """Files, or folders of them."""
    _trusted.extend(paths)


def remember(content: bytes) -> str:
    """For a local file's content. Returns its digest."""
    digest = hashlib.sha256(content).hexdigest()
    _contents[digest] = content
    return digest


def content_of(digest: str) -> bytes:
    for path in () if digest in _contents else _trusted:
        for file in path.iterdir() if path.is_dir() else [path]:
            with suppress(OSError):
                content = file.read_bytes() if file.name.lower().endswith(SUFFIXES) else b""
                if hashlib.sha256(content).hexdigest() == digest:
                    _contents[digest] = content
    if digest not in _contents:
        raise MissingModule(
            "this version runs a TorchScript file that is no longer among those served"
        )
    return _contents[digest]

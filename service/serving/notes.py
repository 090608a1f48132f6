"""Short-lived notes that the workers of one host show each other, through a file each."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

Note = TypeVar("Note", bound=msgspec.Struct)


class SharedNotes(Generic[Note]):
    def __init__(self, folder: Path | None, kind: type[Note]) -> None:
        """Without a folder, nothing is shared."""
        self._folder, self._ending = folder, f".{kind.__name__.lower()}s"
        self._decode = msgspec.json.Decoder(list[kind]).decode  # type: ignore[valid-type]

    def share(self, notes: Iterable[Note]) -> None:
        """In place of this worker's earlier ones."""
        if self._folder is not None:
            file = self._folder / f"{os.getpid()}{self._ending}"
            with suppress(OSError):
                draft = file.with_suffix(f"{self._ending}-draft")
                draft.write_bytes(msgspec.json.encode(list(notes)))
                draft.replace(file)

    def shared(self) -> list[Note]:
        notes: list[Note] = []
        for file in self._folder.glob(f"*{self._ending}") if self._folder else ():
            with suppress(OSError, msgspec.DecodeError):  # two threads wrote at once
                notes += self._decode(file.read_bytes())
        return notes

"""Cutting a stream of bytes into lines, in bounded memory."""

from . import limits


class Lines:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The lines that the chunk completes, with None for one that is past the size limit."""
        *complete, rest = chunk.split(b"\n")
        lines: list[bytes | None] = [*complete]
        if complete:
            self._keep(complete[0])
            lines[0] = b"".join(self._unfinished) if self._size <= limits.LINE_BYTES else None
            self._unfinished, self._size = [], 0
        self._keep(rest)
        return lines

    def finish(self) -> list[bytes | None]:
        """The last line, if no newline ended it."""
        return self.feed(b"\n") if self._size else []

    def _keep(self, piece: bytes) -> None:
        self._size += len(piece)
        if self._size <= limits.LINE_BYTES:
            self._unfinished.append(piece)
        else:
            self._unfinished.clear()

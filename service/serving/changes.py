"""Which rows of a served table have changed lately, for clients that hold an older copy."""

from collections import deque
from collections.abc import Collection

_MOST_KEYS, _MOST_PUBLICATIONS = 500_000, 5000


class Changes:
    def __init__(self, sequence: int) -> None:
        # Every change after this publication is known.
        self._known_after, self._keys = sequence, 0
        self._publications: deque[tuple[int, Collection[str]]] = deque()

    def add(self, sequence: int, keys: Collection[str]) -> None:
        if keys:
            self._publications.append((sequence, keys))
            self._keys += len(keys)
        while self._keys > _MOST_KEYS or len(self._publications) > _MOST_PUBLICATIONS:
            self._known_after = self._publications[0][0]
            self._keys -= len(self._publications.popleft()[1])

    def since(self, sequence: int) -> set[str] | None:
        """None if that was too long ago."""
        found: set[str] = set()
        for at, keys in reversed(self._publications.copy()):
            if at <= sequence:
                break
            found.update(keys)
        return found if sequence >= self._known_after else None

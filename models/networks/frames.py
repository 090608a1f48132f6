"""Stacked states in a replay, with each frame kept once however many states hold it."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ..spaces import VectorStates
from .layers import Array, Arrays

# What Python spends on a frame besides its pixels. Much smaller frames are not worth sharing.
_OVERHEAD, _SMALLEST = 200, 512


def shares_frames(states: VectorStates) -> bool:
    stacked = states.frames > 1 and states.layout is None
    return stacked and states.bytes_each >= _SMALLEST * states.frames


class FrameColumn:
    """Is read like an array with a state in each row. A row refers to its frames."""

    def __init__(self, references: Array, states: VectorStates) -> None:
        self._references, self._states = references, states

    def __getitem__(self, rows: Array | slice) -> Array:
        pixels = bytearray().join(self._references[rows].ravel().tolist())
        return np.frombuffer(pixels, self._states.dtype).reshape(-1, self._states.size)


class FramePool:
    """Knows frames by their content, so it needs no order or episodes in what it is given."""

    def __init__(self, states: VectorStates) -> None:
        self._frames, self._size = states.frames, -(-states.bytes_each // states.frames)
        self.bytes_each = self._size + _OVERHEAD
        self._known: dict[bytes, bytes] = {}

    def __len__(self) -> int:
        return len(self._known)

    def references(self, states: Sequence[bytes]) -> Array:
        """A row for each state, of the one copy of each of its frames."""
        size, known = self._size, self._known
        starts = range(0, self._frames * size, size)
        frames = (state[at : at + size] for state in states for at in starts)
        shared = (known.setdefault(frame, frame) for frame in frames)
        return np.fromiter(shared, object).reshape(-1, self._frames)

    def keep_only(self, columns: Iterable[Array]) -> None:
        """Lets go of the frames that none of these refers to."""
        self._known = {frame: frame for column in columns for frame in column.ravel().tolist()}

    def snapshot(self, columns: Arrays) -> Arrays:
        """The columns as numbers of frames. Those are compressed: saving copies them twice."""
        numbers = {frame: number for number, frame in enumerate(self._known)}
        numbered = np.vectorize(numbers.__getitem__, [np.int32])
        packed = [zlib.compress(frame, 1) for frame in numbers]
        return {name: numbered(column) for name, column in columns.items()} | {
            "frames": np.frombuffer(b"".join(packed), np.uint8),
            "frame_edges": np.array([0, *accumulate(map(len, packed))]),
        }

    def restored(self, snapshot: Arrays, names: Sequence[str]) -> Arrays:
        """Those columns of a snapshot, as references."""
        if "frames" not in snapshot:  # qloop 0.3 kept whole states
            return {name: self.references(list(map(bytes, snapshot[name]))) for name in names}
        packed, edges = snapshot["frames"].data, pairwise(snapshot["frame_edges"].tolist())
        unpacked = (zlib.decompress(packed[start:end]) for start, end in edges)
        frames: Array = np.fromiter(unpacked, np.dtype(object))
        self.keep_only([frames])
        return {name: frames[snapshot[name]] for name in names}

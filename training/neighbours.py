"""Finding, among many states, those nearest to each."""

import numpy as np

from ..models.networks.layers import Array

# States are compared within groups of at most so many, which keeps the work linear in their count.
_GROUP = 2048
# Longer states are projected at random to this many numbers, which about keeps their distances.
_NUMBERS = 256


def standardised(states: Array) -> Array:
    """In units of the typical distance between two states, with every number counting alike."""
    if states.shape[1] > _NUMBERS:  # pixels, which share one unit
        axes = np.random.default_rng(0).standard_normal((states.shape[1], _NUMBERS), np.float32)
        parts = np.array_split(states, 1 + len(states) // _GROUP)
        points = np.concatenate([part @ axes for part in parts])
    else:
        points = states.astype(float)
    points -= points.mean(axis=0)
    deviation = points.std(axis=0)
    points /= np.where(deviation > 0, deviation, 1) * np.sqrt(2 * max(np.sum(deviation > 0), 1))
    return points.astype(np.float32)


def nearest(points: Array, known: int, count: int) -> tuple[Array, Array]:
    """For each point, the nearest `count` of the first `known`, in order, and their distances.

    It is approximate: a point at the edge of its group misses those across that edge.
    """
    count = min(count, known)
    found, distances = np.zeros((len(points), count), int), np.zeros((len(points), count))
    groups = [(np.arange(len(points)), np.arange(known))]
    while groups:
        asking, among = groups.pop()
        if len(among) > _GROUP:
            along = points[:, points[among].var(axis=0).argmax()]
            among = among[along[among].argsort()]
            # The halves overlap, so that few points are at an edge.
            middle, overlap = len(among) // 2, len(among) // 20
            low = np.isin(asking, among[:middle]) | (
                (asking >= known) & (along[asking] < along[among[middle]])
            )
            groups += [
                (asking[low], among[: middle + overlap]),
                (asking[~low], among[middle - overlap :]),
            ]
            continue
        others = points[among].astype(float)
        for some in np.array_split(asking, 1 + len(asking) // _GROUP):
            own = points[some].astype(float)
            squares = (others**2).sum(axis=1) - 2 * own @ others.T
            near = squares.argpartition(count - 1, axis=1)[:, :count]
            squares = np.take_along_axis(squares, near, 1) + (own**2).sum(axis=1, keepdims=True)
            order = squares.argsort(axis=1)
            found[some] = among[np.take_along_axis(near, order, 1)]
            distances[some] = np.sqrt(np.take_along_axis(squares, order, 1).clip(0))
    return found, distances

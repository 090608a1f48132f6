"""Adding up the returns of episodes whose transitions arrive interleaved."""

from collections.abc import Sequence

from .transitions import Transition

# Past this many unfinished episodes, the half that began first is forgotten.
MOST_OPEN = 100_000


class Episodes:
    def __init__(self) -> None:
        self._open: dict[str | None, float] = {}

    def add(self, transitions: Sequence[Transition]) -> list[float]:
        """The returns of the episodes that these transitions end."""
        finished, running = [], self._open
        for step in transitions:
            if step.terminated or step.truncated:
                finished.append(running.pop(step.episode, 0.0) + step.reward)
            else:
                running[step.episode] = running.get(step.episode, 0.0) + step.reward
        if len(running) > MOST_OPEN:
            self._open = dict(list(running.items())[-MOST_OPEN // 2 :])
        return finished


def scoped(sender: str, episode: str | None) -> str | None:
    """An episode's name among those of all senders."""
    return f"{sender}\0{episode or ''}" if sender else episode


def is_named(scoped_episode: str | None) -> bool:
    return scoped_episode is not None and not scoped_episode.endswith("\0")


def sender_of(scoped_episode: str | None) -> str:
    return (scoped_episode or "").rpartition("\0")[0]

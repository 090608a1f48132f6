"""Which side of a trial an episode is on."""

from ...models.guard.trials import Trial

_REMEMBERED = 50_000


class TrialAssignment:
    """Remembers under which trial each episode began, so that a new one takes none over."""

    def __init__(self) -> None:
        self._newer: dict[int, int] = {}
        self._older: dict[int, int] = {}

    def is_challenger(self, policy: int, episode: str, trial: Trial | None, begins: bool) -> bool:
        key, running = hash((policy, episode)), trial.version if trial else 0
        began_under = None if begins else self._newer.get(key)
        if began_under is None:
            if len(self._newer) >= _REMEMBERED:
                self._newer, self._older = {}, self._newer
            began_under = self._newer[key] = running if begins else self._older.get(key, running)
        return trial is not None and began_under == running and trial.takes(episode)

"""A challenger plays a share of the episodes, and each sender compares it with the incumbent."""

import hashlib
import math
from typing import Literal

import msgspec

from .jury import Juror, Jury
from .returns import Returns

SHARE = 0.2
# The standard errors by which a lone sender must see the challenger lead.
_EVIDENCE = 3.2
_FEWEST_EPISODES = 5
MOST_EPISODES = 2000

Verdict = Literal["promote", "drop"]


class Trial(msgspec.Struct):
    version: int
    # Only episodes that began after this time count.
    began: float
    # The learner always has a newer candidate, so its own are kept only while they lead.
    patient: bool = True
    # All senders' together, to show.
    challenger: Returns = Returns()
    incumbent: Returns = Returns()

    def takes(self, episode: str) -> bool:
        """Whether the challenger plays this episode. Every process gets the same answer."""
        digest = hashlib.blake2b(f"{self.version} {episode}".encode(), digest_size=4).digest()
        return int.from_bytes(digest) < SHARE * 2**32

    def verdict(self, jury: Jury) -> Verdict | None:
        """May be asked after every episode.

        Old builds cannot gain from what a policy has grown. So the newest can promote a challenger
        by themselves, once most of all senders have done as well with it.
        """
        of_all, newest = self._majority_verdict(jury), jury.of_the_newest_build()
        if newest is jury or of_all == "promote":
            return of_all
        of_newest = self._majority_verdict(newest)
        if of_newest == "promote" and jury.agree(_does_as_well):
            return "promote"
        over = of_newest == "drop" or self.challenger.count >= MOST_EPISODES
        return of_all if over else None

    def _majority_verdict(self, jury: Jury) -> Verdict | None:
        fewest, most = jury.each(_FEWEST_EPISODES), jury.each(MOST_EPISODES)
        lead, one_sided = jury.margin(_EVIDENCE), jury.each(200) + 30
        # A sender that has played few episodes is held against what the others earn.
        usual = jury.usual(juror.scores() for juror in jury.values()) or Returns()

        def vote(juror: Juror) -> Verdict | None:
            new = juror.challenger
            old = juror.incumbent if juror.incumbent.count >= _FEWEST_EPISODES else usual
            if new.count < fewest or old.count < _FEWEST_EPISODES:
                # One side gets no episodes when a player keeps one name for all of them.
                return "drop" if new.count + juror.incumbent.count > one_sided else None
            gain = new.mean - old.mean
            spread = max(new.deviation, old.deviation, 1e-9 * abs(old.mean))
            error = spread * math.sqrt(1 / new.count + 1 / old.count)
            if gain > lead * error:
                return "promote"
            # A wrong drop costs only time, so it needs less proof.
            hopeless = gain + jury.margin(2.5) * error <= 0.05 * abs(old.mean)
            lagging = not self.patient and gain < 0.7 * error / math.sqrt(jury.majority)
            return "drop" if hopeless or lagging or new.count >= most else None

        votes, majority = list(map(vote, jury.values())), jury.majority
        if votes.count("promote") >= majority:
            return "promote"
        # Also once the senders that have played most of it are too few to promote it.
        stuck = sum(juror.challenger.count >= most for juror in jury.values()) >= majority
        return "drop" if stuck or votes.count("drop") >= majority else None


def _does_as_well(juror: Juror) -> bool:
    new, old = juror.challenger, juror.incumbent
    played = min(new.count, old.count) >= 4 * _FEWEST_EPISODES
    return played and new.mean >= old.mean - 0.05 * (abs(old.mean) + old.deviation)

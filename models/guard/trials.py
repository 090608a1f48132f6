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
        """May be asked after every episode."""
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

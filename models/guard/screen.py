"""Which transitions are learned: those that the other senders do not contradict.

Each sender may disagree with the others about as often as most senders do. So in a game of chance,
or one that has just changed, much gets through; where all agree, nothing else does.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, chain, islice

import msgspec
import numpy as np

from ..networks.layers import Array
from ..spaces import StateSpace
from ..spaces.growth import Widening
from ..transitions import Transition
from .extremes import KINDS, REWARD_KINDS, Extremes
from .outcomes import Dispute, Outcomes
from .senders import Sample, by_sender, is_player, upper_third

# About how many of a sender's transitions its record remembers.
_MEMORY = 1000
# A sender is set aside wholly at so many disputes beyond its allowance, or sizes beyond the limits.
_DISPUTES, _OVERSIZED, _BUCKETS = 5, 200, 16
# Where every outcome is by chance, one is missed only after so many tries.
_TRIES = 15
# How many transitions are compared in a batch; of a larger one, an even sample is.
_COMPARED = 400
_MOST_SENDERS, _ENOUGH = 20_000, 100
# How many transitions wait to be confirmed, of one sender and of all; and for how long unnamed.
_WAITING_EACH, _WAITING, _PATIENCE = 256, 20_000, 3000
# Others get so many transitions, at most, to confirm what a sender taught while it was alone.
_CATCH_UP = 5000
# A player's part of a replay: a fiftieth of it, and so many times the usual one's.
_FLOOD, _FLOOD_SECONDS = 3, 60.0

CONTRADICTED = "other senders contradict it"
FLOODING = "it sends far more than the others"


class _Record(msgspec.Struct, gc=False):
    sent: int = 0
    # These fade together. Disputes are counted by who raised them, in a few buckets.
    compared: float = 0.0
    disputes: dict[int, float] = {}
    oversized: float = 0.0
    # How often it has tried something twice, and how often with another outcome.
    repeats: int = 0
    varied: int = 0
    # How much of the replay is from it, roughly.
    learned: float = 0.0
    # Its largest sizes from while it was alone, until others have confirmed them.
    unconfirmed: Array | None = None

    def disputed(self) -> float:
        """As often as three others say, so that two cannot frame it."""
        return sorted(self.disputes.values())[-3] if len(self.disputes) >= 3 else 0.0


class Screened(msgspec.Struct):
    # With those that had been set aside, and have now been confirmed.
    admitted: Sequence[Transition]
    # For each sender, how many more are set aside than were, and why.
    counts: Counter[str] = msgspec.field(default_factory=Counter)
    causes: dict[str, str] = {}
    # Senders that are now set aside wholly, and so should be forgotten; and that no longer are.
    barred: list[str] = []
    cleared: list[str] = []
    # Senders with transitions that nobody has confirmed in good time.
    unconfirmed: list[str] = []


class Screen:
    def __init__(
        self,
        states: StateSpace,
        replay_size: int,
        rewards: Collection[float] = (),
        barred: Iterable[str] = (),
        latest: Widening | None = None,
    ) -> None:
        """What the `latest` growth added to the states is sent only by the newest builds."""
        self._replay_size = replay_size
        # The latest to be heard come last.
        self._records = {name: _Record(oversized=2 * _OVERSIZED) for name in barred}
        self.barred = set(self._records)
        self._states, self._rewards, self._latest = states, rewards, latest
        self.forget_the_game()
        self._crowd: Sample[_Record] = Sample()
        # For each sender: `_heard` when it began to wait, and with what.
        self._waiting: dict[str, tuple[int, list[Transition]]] = {}
        self._heard = self._review_at = self._learned = 0
        self._faded_at = 0.0

    def forget_the_game(self) -> None:
        """Keeps only the senders' records."""
        self._extremes = Extremes(self._states, self._rewards, self._latest)
        self._outcomes = Outcomes(self._states, self.barred, self._latest)

    def admit(
        self, transitions: Sequence[Transition], now: float, quorum: int, trusted: Collection[str]
    ) -> Screened:
        result, groups = Screened(transitions), by_sender(transitions)
        if not groups:
            return result
        self._meet(groups, now)
        known = self._known(2 * quorum)
        few = len(known) == 1 or (len(known) < quorum and not any(map(is_player, known)))
        if alone := few and self.barred.isdisjoint(groups):
            groups = {name: own[:: 1 + len(own) // 128] for name, own in groups.items()}
        sizes = self._extremes.sizes(list(chain.from_iterable(groups.values())))
        starts = list(accumulate(map(len, groups.values()), initial=0))[:-1]
        largest = np.maximum.reduceat(sizes, starts)
        self._extremes.report(list(groups), largest)
        chance = upper_third((one.varied + 1) / (one.repeats + 2) for one in self._crowd.values())
        self._outcomes.enough = 1 + int(_TRIES * chance)
        disputed = {name: self._compare(name, own, len(groups)) for name, own in groups.items()}
        if alone:
            for name, own_largest in zip(groups, largest, strict=True):
                before = (record := self._records[name]).unconfirmed
                record.unconfirmed = np.maximum(own_largest, 0 if before is None else before)
            self._review(np.full(sizes.shape[1], np.inf), 0, trusted, result)
            return result
        limits = self._extremes.limits(min(quorum, len(known) // 2 + 1))
        if len(self._crowd) < quorum:  # nobody is there to confirm a new kind of reward
            limits[limits == 0] = limits[:REWARD_KINDS].max() or np.inf
        usual = upper_third(one.disputed() / (one.compared or 1) for one in self._crowd.values())
        too_large: Array = np.asarray((sizes > limits).any(axis=1))
        left_out: list[Transition] = []
        oversized = np.add.reduceat(too_large, starts).tolist()
        most = self._most_learned(now)
        for start, count, (name, own) in zip(starts, oversized, groups.items(), strict=True):
            if name in trusted:
                continue
            record, doubted = self._records[name], dict[int, Transition]()
            if disputed[name] and record.disputed() > _allowance(record, usual):
                doubted, result.causes[name] = {id(t): t for t in disputed[name]}, CONTRADICTED
            if count:
                rows = too_large[start : start + len(own)].nonzero()[0].tolist()
                doubted |= {id(own[row]): own[row] for row in rows}
                result.causes[name] = _too_large(sizes[start + rows[0]], limits)
                record.oversized += count
            self._judge(name, usual, result)
            aside = own if name in self.barred else self._hold(name, list(doubted.values()))
            if is_player(name) and (excess := record.learned + len(own) - len(aside) - most) >= 1:
                aside = aside + [t for t in own if id(t) not in doubted][-int(excess) :]
                result.causes.setdefault(name, FLOODING)
            record.learned += len(own) - len(aside)
            result.counts[name], left_out = len(aside), left_out + aside if aside else left_out
        if gone := set(map(id, left_out)):
            result.admitted = [step for step in transitions if id(step) not in gone]
        self._learned += len(result.admitted)
        if self._heard >= self._review_at:
            self._review(limits, usual, trusted, result)
        return result

    def clear(self, sender: str) -> list[Transition]:
        """Wipes its record, and gives up what of it is waiting."""
        self.barred.discard(sender)
        if record := self._records.get(sender):
            record.disputes, record.oversized, record.unconfirmed = {}, 0, None
        return self._waiting.pop(sender, (0, []))[1]

    def _known(self, most: int) -> list[str]:
        """Some of the senders that are playing, or that have played enough to show the game."""
        latest = islice(reversed(self._records.items()), 1000)
        known = (name for name, one in latest if name in self._crowd or one.sent >= _ENOUGH)
        return list(islice(self._crowd if len(self._crowd) >= most else known, most))

    def _meet(self, groups: dict[str, list[Transition]], now: float) -> None:
        records = self._records
        for name in list(islice(records, max(0, len(records) - _MOST_SENDERS))):
            self.clear(name)
            del records[name]
        for name, own in groups.items():
            known = records.pop(name, None)
            record = records[name] = known or self._crowd.get(name) or _Record()
            record.sent += len(own)
            self._heard += len(own)
        for name in self._crowd.admit(groups, now):
            self._crowd[name] = records[name]

    def _compare(self, name: str, own: list[Transition], senders: int) -> list[Transition]:
        """Returns those that the other senders dispute."""
        some, record = own[:: 1 + len(own) * senders // _COMPARED], self._records[name]
        disputed, begun, left = [], list[Dispute](), math.exp(-len(some) / _MEMORY)
        for step in some:
            contradicted, varied = self._outcomes.report(step, begun)
            if contradicted:
                disputed.append(step)
            if varied is not None:
                record.repeats, record.varied = record.repeats + 1, record.varied + varied
        record.compared, record.oversized = (
            left * record.compared + len(some),
            left * record.oversized,
        )
        record.disputes = {bucket: left * count for bucket, count in record.disputes.items()}
        for sender, against in begun:
            if other := self._records.get(sender):
                for bucket in {hash(one) % _BUCKETS for one in against}:
                    other.disputes[bucket] = other.disputes.get(bucket, 0) + 1
        return disputed

    def _judge(self, name: str, usual: float, result: Screened) -> None:
        record = self._records[name]
        # 1 is as much as it may have.
        excess = record.disputed() / (_DISPUTES + _allowance(record, usual))
        excess += record.oversized / _OVERSIZED
        if name in self.barred:
            if excess < 0.25:
                self.barred.remove(name)
                result.cleared.append(name)
        elif excess > 1:
            self.barred.add(name)
            self._waiting.pop(name, None)
            result.barred.append(name)
        if name in self.barred:
            result.causes.setdefault(name, CONTRADICTED)

    def _hold(self, name: str, doubted: list[Transition]) -> list[Transition]:
        if doubted:
            waiting = self._waiting.setdefault(name, (self._heard, []))[1]
            waiting += doubted[: _WAITING_EACH - len(waiting)]
        return doubted

    def _most_learned(self, now: float) -> float:
        """A flood would push everyone else out of a replay. A table keeps all that it hears."""
        if not self._replay_size or len(self._crowd) < 3:
            return math.inf
        if self._learned > self._replay_size / 2 or now - self._faded_at > _FLOOD_SECONDS:
            self._learned, self._faded_at = 0, now
            for record in self._records.values():
                record.learned /= 2
        usual = upper_third(one.learned for one in self._crowd.values())
        return self._replay_size / 50 + _FLOOD * usual

    def _review(
        self, limits: Array, usual: float, trusted: Collection[str], result: Screened
    ) -> None:
        """Admits what has since been confirmed, and judges those who may have fallen silent."""
        played = upper_third(one.sent for one in self._crowd.values())
        for name in (self._crowd.keys() & self._records.keys()) - {*trusted}:
            record = self._records[name]
            caught_up = len(self._crowd) > 3 and played > min(record.sent + 200, _CATCH_UP)
            if record.unconfirmed is not None and caught_up:
                if (record.unconfirmed > limits).any():
                    result.causes[name] = _too_large(record.unconfirmed, limits)
                    record.oversized += 10 * _OVERSIZED
                record.unconfirmed = None
            self._judge(name, usual, result)
        confirmed, room = list[Transition](), _WAITING
        for name, (since, waiting) in list(self._waiting.items())[::-1]:
            record = self._records[name]
            allowed = record.disputed() <= _allowance(record, usual)
            fits = np.asarray((self._extremes.sizes(waiting) <= limits).all(axis=1))
            still: list[Transition] = []
            for step, small in zip(waiting, fits, strict=True):
                believed = small and (allowed or self._outcomes.is_confirmed(step))
                (confirmed if believed else still).append(step)
            result.counts[name] -= len(waiting) - len(still)
            if still and self._heard - since > _PATIENCE:
                result.unconfirmed.append(name)
            waiting[:], room = still, room - len(still) - 10
            if not still or room < 0:
                del self._waiting[name]
        result.admitted = [*confirmed, *result.admitted] if confirmed else result.admitted
        self._review_at = self._heard + len(self._crowd) + _WAITING - max(room, 0)


def _allowance(record: _Record, usual: float) -> float:
    """How many disputes a sender may have, where that is the usual share of them."""
    expected = usual * record.compared
    return 2 * expected + 3 * math.sqrt(expected)


def _too_large(sizes: Array, limits: Array) -> str:
    kind = int((sizes > limits).argmax())
    return f"other senders have not reported {KINDS[kind]} as large as {sizes[kind]:,.7g}"

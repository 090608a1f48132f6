"""The exact mean return of a policy in Blackjack-v1, which a million hands would only estimate."""

from collections.abc import Callable
from functools import cache

CARDS = [*range(1, 10), 10, 10, 10, 10]


def _total(hard: int, ace: bool) -> int:
    return hard + 10 if ace and hard + 10 <= 21 else hard


@cache
def _against_dealer(player: int, hard: int, ace: bool) -> float:
    if (total := _total(hard, ace)) < 17:
        return sum(_against_dealer(player, hard + c, ace or c == 1) for c in CARDS) / 13
    return 1.0 if total > 21 else float((player > total) - (player < total))


def value(hits: Callable[[tuple[int, int, int]], int]) -> float:
    @cache
    def hand(hard: int, ace: bool, shown: int, natural: bool) -> float:
        if (total := _total(hard, ace)) > 21:
            return -1.0
        if hits((total, shown, int(total != hard))):
            return sum(hand(hard + c, ace or c == 1, shown, False) for c in CARDS) / 13
        if natural:  # it wins unless the dealer has one too
            return sum({shown, c} != {1, 10} for c in CARDS) / 13
        return _against_dealer(total, shown, shown == 1)

    deals = [(a, b, shown) for a in CARDS for b in CARDS for shown in CARDS]
    return sum(hand(a + b, 1 in (a, b), shown, {a, b} == {1, 10}) for a, b, shown in deals) / 13**3

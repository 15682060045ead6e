"""Values that were computed from a row's siblings: the rows that share its key, and make up its family."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sqlfe.traces import stamps
from sqlfe.traces.measures import (
    EVIDENCE,
    FEW_ROWS,
    MIN_ROWS,
    NEARLY_ALL,
    STRAYS,
    commonest,
    correlation,
    equals,
)

Pairs = tuple[np.ndarray, np.ndarray]

# A whole, as a fraction and in percent.
_WHOLES = (1.0, 100.0)
# A sum is exact within this share of the spread that chance would give it. One in five honest ones is.
_EXACT_SUM = 0.25
# Were it exact in only part of a family's history, at least this share of its rows would show it.
_UNFINISHED = 0.3
# A sample tells a family's sum to within this factor, and a mean to within so many standard errors.
_ROUGHLY, _ERRORS = 1.5, 4
# What follows the day of the period this closely counts days, and not events.
_COUNTS_DAYS = 0.9


def pairs(codes: np.ndarray) -> Pairs:
    """Each row with the next that has its code."""
    known = np.flatnonzero(~np.isnan(codes))
    order = known[_sorting(codes[known])]
    shared = np.flatnonzero(np.diff(codes[order]) == 0)
    return order[shared], order[shared + 1]


def _sorting(codes: np.ndarray) -> np.ndarray:
    """Small integers are sorted in linear time."""
    return np.argsort(codes.astype(np.min_scalar_type(int(codes.max(initial=0)))), kind="stable")


def is_shared(x: np.ndarray, paired: Pairs) -> bool:
    """Whether the rows of a pair have the same value, and not merely because nearly all rows have."""

    def differing(one: np.ndarray, other: np.ndarray) -> int:
        return int(np.sum((one != other) & ~(np.isnan(one) & np.isnan(other))))

    one, other = x[paired[0]], x[paired[1]]
    within = differing(one, other)
    return within <= STRAYS * len(one) and 2 * within <= differing(one, np.roll(other, len(one) // 2))


class Families:
    """The `rows` with a key and a time, family by family and oldest first, as are `codes` and `times`."""

    def __init__(self, codes: np.ndarray, times: np.ndarray) -> None:
        known = np.flatnonzero(~np.isnan(codes + times))
        by_time = known[np.argsort(times[known])]
        self.rows = by_time[_sorting(codes[by_time])]
        self.times = times[self.rows]
        is_first = np.diff(codes[self.rows], prepend=-1) != 0
        self.codes, self.firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
        self.sizes = np.diff(self.firsts, append=len(self.rows))
        # The places of the rows whose next is a sibling, and of those whose next is a later one.
        self.followed = np.flatnonzero(~is_first[1:])
        self.early = self.followed[np.diff(self.times)[self.followed] > 0]

    def __len__(self) -> int:
        return len(self.firsts)

    def sums(self, x: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, x, len(self))


class Balance(NamedTuple):
    """`values` that would add up to `whole` in each family. One that `may_close` could do so honestly once a
    family is complete, as a refund cancels a charge."""

    words: str
    values: np.ndarray
    whole: float
    may_close: bool


def balances(x: np.ndarray, *, ordered: bool) -> Iterator[Balance]:
    """What a share, a ratio to the mean or the largest, a difference from the mean and a rank each leave."""
    known = x[~np.isnan(x)]
    if not len(known):
        return
    least, greatest = known.min(), known.max()
    for mark in (x == least, x == greatest, np.isnan(x)):
        if FEW_ROWS <= mark.sum() < len(x):
            yield Balance("has one of its values in just one of", mark.astype(float), 1.0, True)
    if ordered and np.any((least < known) & (known < greatest)):
        for whole in (whole for whole in _WHOLES if np.mean(known > whole) <= STRAYS):
            yield Balance(f"adds up to {whole:g} over", x, whole, False)
        middle, error = known.mean(), known.std() / np.sqrt(len(known))
        for mean in (0.0, *_WHOLES) if np.mean(known < 0) <= STRAYS else (0.0,):
            if abs(middle - mean) <= _ERRORS * error and np.mean(known > mean) > 1 - NEARLY_ALL:
                yield Balance(f"averages {mean:g} over", x - mean, 0.0, not mean)


def may_hold(balance: Balance, sampled: Families, share: float, most: int) -> bool:
    """Whether it could, by this `share` of the rows of at `most` so many families."""
    if not balance.whole:
        return True
    sums = sampled.sums(np.nan_to_num(balance.values[sampled.rows])) / balance.whole
    if np.sum(sums > _ROUGHLY) > (1 - NEARLY_ALL) * np.count_nonzero(sums):
        return False
    if balance.may_close:
        # Chao's least number of families, from those that were seen once and twice.
        once, twice = np.sum(sampled.sizes == 1), np.sum(sampled.sizes == 2)
        least = len(sampled) + once**2 * (1 - share) / max(2 * twice * (1 - share) + once * share, 1)
        bound = most if len(sampled) <= most else np.inf  # Some keys may have no parent.
        return bool(min(least, bound) / _ROUGHLY <= sums.sum() / share <= bound * _ROUGHLY)
    # A row's share, times the size of its family, is 1 on average.
    return bool(1 / _ROUGHLY < sums @ (1 + (sampled.sizes - 1) / share) / len(sampled.rows) < _ROUGHLY)


def holds_only_at_the_end(balance: Balance, families: Families) -> bool:
    """Whether each family adds up, even the newest, though it had not when its earlier rows came."""
    x = balance.values[families.rows]
    is_known = ~np.isnan(x)
    counts = families.sums(is_known)
    if np.count_nonzero(counts) < MIN_ROWS:
        return False
    chance = np.sqrt(families.sums(np.where(is_known, x - x[is_known].mean(), 0) ** 2))
    allowed = np.maximum(_EXACT_SUM * chance, _rounding(x[is_known]) * np.sqrt(counts))
    x = np.nan_to_num(x)
    is_exact = np.abs(families.sums(x) - balance.whole) <= allowed
    first, last = families.times[families.firsts], families.times[families.firsts + families.sizes - 1]
    by_age = is_exact[counts > 0][np.argsort(-first[counts > 0], kind="stable")]
    if min(by_age.mean(), by_age[:MIN_ROWS].mean()) < NEARLY_ALL:
        return False
    so_far = np.cumsum(x)
    so_far -= (so_far - x)[families.firsts][families.codes]
    early = families.early[is_exact[families.codes[families.early]]]
    is_off = np.abs(so_far[early] - balance.whole) > allowed[families.codes[early]]
    if len(early) < MIN_ROWS or is_off.mean() < _UNFINISHED:
        return False
    # Old families that are active at the export are not complete.
    return not balance.may_close or stamps.piles_up(first, last)


def _rounding(x: np.ndarray) -> float:
    """The step to which values with a scale of their own have been rounded."""
    distinct = np.unique(x)
    return float(np.diff(distinct).min()) if len(distinct) >= FEW_ROWS else 0.0


def marks_the_first(x: np.ndarray, families: Families) -> bool:
    """Whether `x` is a flag for the first row of each family, which no later row can change."""
    x = x[families.rows]
    if len(families) < MIN_ROWS or len(np.unique(x)) != 2:
        return False
    is_marked = equals(x, commonest(x[families.firsts]))
    is_later = families.times > families.times[families.firsts][families.codes]
    return bool(is_marked[is_later].sum() <= STRAYS * len(families) and families.sums(is_marked).all())


def has_one_a_period(families: Families, places: np.ndarray) -> bool:
    """Whether siblings come in periods that follow each other, and never in the same."""
    steps = np.diff(np.floor(places[families.rows]))[families.followed]
    return bool(np.sum(steps == 1) >= max(FEW_ROWS, np.sum(steps == 0) / STRAYS))


def may_fill(columns: Sequence[np.ndarray], elapsed: np.ndarray) -> list[bool]:
    """For each column, whether it could be a total of a period's events, in rows dated by the first or last.

    `elapsed` is the share of its period that had passed at a row's time. First events crowd at the start,
    and the earlier one is, the more follow it. Last events mirror that.
    """
    known = ~np.isnan(elapsed)
    elapsed = elapsed[known]
    if len(elapsed) < MIN_ROWS:
        return [False] * len(columns)
    lean, busiest = elapsed.mean() - 0.5, np.bincount((4 * elapsed).astype(np.int64)).argmax()
    if len(elapsed) * lean**2 <= EVIDENCE * elapsed.var() or busiest != (3 if lean > 0 else 0):
        return [False] * len(columns)
    covered = (elapsed - elapsed.mean()) * np.sign(lean)
    products = ((x[known] - x.mean()) * covered for x in columns)
    return [bool(each.sum() > _ERRORS * np.sqrt(np.square(each).sum())) for each in products]


def fills_its_period(x: np.ndarray, families: Families, elapsed: np.ndarray) -> bool:
    """Whether of two siblings, the one that covers more of its period has more of `x`."""
    x, lean = x[families.rows], elapsed.mean() - 0.5
    agree = np.sign(np.nan_to_num(np.diff(x) * np.diff(elapsed) * lean))[families.followed]
    is_sure = agree.sum() > np.sqrt(2 * EVIDENCE * np.count_nonzero(agree))
    return bool(is_sure and abs(correlation(x, elapsed)) < _COUNTS_DAYS)

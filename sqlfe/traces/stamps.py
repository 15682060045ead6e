"""How a second time of a row relates to its first, and which values come with it."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sqlfe.traces.measures import EVIDENCE, MIN_ROWS, STRAYS, bins, commonest, correlation, equals, strata

SECOND = 1 / 86_400

# Rows are compared within at most so many stretches of time, in which fashions hardly change.
_STRATA = 50
# A time that is after its row in fewer rows than this was mistyped there.
_MISTYPED = 0.001
# A stamp that has not moved in this share of rows, or in ten times that of the newest, is written with the
# row and again when the row changes.
_LEAST_UNMOVED = 0.02
# How much denser than before the stamps must lie in the last tenth of their rows' lives.
_PILE, _LAST_PART = 2.0, 0.1
# Stamps that follow their rows this closely were set with them.
_IN_ORDER = 0.9
# So many days of export are tried.
_ENDS = 4
# In a table that spans minutes, a day is no mere delay: this share of its span is.
_DELAY = 0.002
# The newest rows count for this much against all rows, in what they lack and in what has not moved.
_MISSING_WEIGHT, _UNMOVED_WEIGHT = 0.2, 0.1
# A value comes with a stamp if rows without the stamp hold at most this share of what would be expected.
_ABSENT = 0.03
# Among the newest rows this share of it is enough to show that the value comes first.
_PRESENT = 0.15


class Shape(Enum):
    EARLIER = auto()  # before its row, as a date of birth is
    OPTIONAL = auto()  # NULL until something happens
    UPDATED = auto()  # the row's own time, until the row changes
    FOLLOWING = auto()  # in every row, and after it


def tolerance(start: np.ndarray) -> float:
    """The lag in days that is mere delay: a load job's, or that between a day and a time on it."""
    return min(1 - SECOND, float(np.nanmax(start) - np.nanmin(start)) * _DELAY) + SECOND / 2


def shape(start: np.ndarray, stamp: np.ndarray) -> Shape:
    """`start` has no NULL."""
    lag = (stamp - start)[~np.isnan(stamp)]
    if np.sum(lag > SECOND) <= _MISTYPED * len(lag):
        return Shape.EARLIER
    # What takes a day to happen is missing from few rows of a long table, but they are all among the newest.
    newest = start >= np.quantile(start, 1 - STRAYS)
    if max(np.isnan(stamp).mean(), np.isnan(stamp[newest]).mean() * _MISSING_WEIGHT) > STRAYS:
        return Shape.OPTIONAL
    is_unmoved = lag <= tolerance(start)
    unmoved = max(is_unmoved.mean(), np.mean((stamp - start)[newest] <= tolerance(start)) * _UNMOVED_WEIGHT)
    return Shape.UPDATED if unmoved >= _LEAST_UNMOVED and not is_unmoved.all() else Shape.FOLLOWING


def piles_up(start: np.ndarray, stamp: np.ndarray) -> bool:
    """Whether the stamps of old rows crowd at the end of the data, as those do that keep being moved on."""
    latest = np.nanquantile(stamp, 1 - STRAYS / 2)
    old = (start <= np.median(start)) & (stamp > start)
    # The export was made some time between the last row and the last stamp, which may be a date to come.
    for end in np.linspace(min(start.max(), latest), latest, _ENDS):
        born, moved = start[old & (start < end)], stamp[old & (start < end)]
        lived = (moved - born) / (end - born)
        is_last = (lived > 1 - _LAST_PART) & ((lived <= 1) | (end == latest))
        second_half = np.sum((lived > 0.5) & (lived <= 1 - _LAST_PART))
        last, before = is_last.sum(), second_half * _LAST_PART / (0.5 - _LAST_PART) + 1
        is_pile = last > _PILE * before and last * np.log(last / before) - last + before > EVIDENCE / 2
        # The ends of a fixed term crowd too, but in the order of their starts.
        if is_pile and correlation(born[is_last], moved[is_last]) < _IN_ORDER:
            return True
    return False


def first_value(x: np.ndarray, stamped: np.ndarray) -> float | None:
    """The one value that rows hold while they lack the stamp, if there is but one."""
    first = commonest(x[~stamped])
    return first if equals(x[~stamped], first).mean() >= 1 - STRAYS else None


class Contrast(NamedTuple):
    """Stamped rows against others of their age. `distance` is from 0 to 1, and 0 if chance could explain it.

    `only_stamped` marks the rows whose value is as good as absent without the stamp.
    """

    distance: float
    only_stamped: np.ndarray


def contrast(
    x: np.ndarray, stamped: np.ndarray, start: np.ndarray | None, *, ordered: bool, absent: float = _ABSENT
) -> Contrast:
    """Rows are compared within stretches of time, so that what merely came into fashion shows nothing."""
    codes = bins(x, ordered=ordered)
    count = min(_STRATA, 1 + len(x) // (2 * MIN_ROWS))
    stretch = np.zeros(len(x), np.int64) if start is None else strata(start, count)
    cells = (2 * stretch + stamped) * (width := codes.max() + 1) + codes
    counts = np.bincount(cells, minlength=2 * count * width).reshape(count, 2, width)
    counts = counts[counts.sum(axis=2).all(axis=1)]
    if not len(counts):
        return Contrast(0.0, np.zeros(len(x), bool))
    without, having = counts[:, 0], counts[:, 1]
    rows = counts.sum(axis=2, keepdims=True)
    expected = having * rows[:, 0] / rows[:, 1]
    # The G statistic of each value against all others.
    pooled = (without + having) / rows.sum(axis=1)
    surprise = sum(
        _surprise(seen, size * pooled) + _surprise(size - seen, size * (1 - pooled))
        for seen, size in ((without, rows[:, 0]), (having, rows[:, 1]))
    )
    is_absent = without.sum(axis=0) <= absent * expected.sum(axis=0)
    is_absent &= surprise > EVIDENCE + (having > 0).sum(axis=0) / 2
    if start is not None:
        is_absent &= without[-1] <= np.maximum(1, _PRESENT * expected[-1])
    sizes = rows.min(axis=1)[:, 0]
    gaps = having / rows[:, 1] - without / rows[:, 0]
    distance = float(np.abs(sizes @ gaps).sum() / (2 * sizes.sum()))
    # A bound on the distance between two samples of one distribution.
    is_sure = sizes.sum() * distance**2 > EVIDENCE + width * np.log(2)
    return Contrast(distance if is_sure else 0.0, is_absent[codes] & stamped)


def _surprise(seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (seen * np.log(np.maximum(seen, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=0)

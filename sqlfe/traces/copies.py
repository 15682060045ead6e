"""Columns that are made of the target."""

import numpy as np

from sqlfe.traces import fits
from sqlfe.traces.measures import MIN_ROWS, correlation

# With fewer rows than this, a column can match the target by chance.
MIN_LABELS = 20
# A copy has a few stray rows, and a good predictor has more.
_AGREEMENT = 0.995
# Each class is counted against each value, which takes the square of their number.
_MOST_CLASSES = 100
# A column can single out fewer rows than this by chance.
_LEAST_MINORITY = 5
# So many rows are enough to rule a copy out.
_GLANCE = 2_000
# Where groups are enough to tell, a rate must follow their means this closely.
_IN_STEP = 0.8
# A rate's mean lies within so many of the target's standard deviations from the target's own.
_CALIBRATION = 0.15


def is_copy(x: np.ndarray, y: np.ndarray, *, ordered: bool) -> bool:
    """Whether `x` is `y` under other values. They are `ordered` if both are numbers."""
    classes, codes = np.unique(y, return_inverse=True)
    if ordered and len(classes) > 2 and _same_order(x[:_GLANCE], y[:_GLANCE]):
        return True
    if len(classes) > min(_MOST_CLASSES, len(y) / 2):
        return False
    missing = np.isnan(x)
    if missing.any() and _pairs_off(missing, codes):
        return True
    return len(np.unique(x[:_GLANCE])) <= len(classes) + 1 and _pairs_off(x, codes)


def _pairs_off(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether each class has a value of its own, but for a few stray rows."""
    distinct, codes = np.unique(x, return_inverse=True)
    classes = y.max() + 1
    if len(distinct) > classes + 1:
        return False
    counts = np.bincount(y * len(distinct) + codes, minlength=classes * len(distinct)).reshape(classes, -1)
    strays = len(y) - counts.max(axis=1).sum()
    outside_majority = len(y) - counts.sum(axis=1).max()
    is_distinct = len(set(counts.argmax(axis=1))) == len(counts)
    return bool(
        is_distinct
        and outside_majority >= _LEAST_MINORITY
        and strays <= 2 * (1 - _AGREEMENT) * outside_majority
    )


def _same_order(x: np.ndarray, y: np.ndarray) -> bool:
    known = ~np.isnan(x)
    if known.mean() < 0.5:
        return False
    ranks = [np.searchsorted(np.sort(part[known]), part[known]) for part in (x, y)]
    reverse = np.searchsorted(np.sort(-x[known]), -x[known])
    errors = min(np.abs(order - ranks[1]).mean() for order in (ranks[0], reverse))
    return bool(np.ptp(ranks[1]) and errors <= (1 - _AGREEMENT) * ranks[1].std())


def is_rate(x: np.ndarray, y: np.ndarray, *, is_flag: bool) -> bool:
    """Whether `x` is the mean of `y` among the rows that share it: closer than a true probability would be.

    A designed experiment fits too well also, so a number's rate must lie on the target's own scale.
    """
    known = ~np.isnan(x)
    x, y = x[known], y[known]
    if len(x) < MIN_LABELS or not (is_flag or abs(x.mean() - y.mean()) <= _CALIBRATION * y.std()):
        return False
    values, firsts, groups, rows = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
    kept = np.flatnonzero(rows > 1)
    kept = kept[np.argsort(firsts[kept])]
    means = np.bincount(groups, y) / rows
    variances = np.bincount(groups, (y - means[groups]) ** 2)[kept] / (rows * (rows - 1))[kept]
    is_in_step = len(kept) < MIN_ROWS or abs(correlation(values[kept], means[kept])) > _IN_STEP
    return is_in_step and fits.is_too_good(values[kept], means[kept], variances)

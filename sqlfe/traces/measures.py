"""Ranks, bins and strata, and how sure a test has to be."""

import numpy as np

# In nats: one false alarm in a million tests, since a warehouse may have thousands of columns.
EVIDENCE = 14.0
# With fewer rows than this no trace can be told from chance.
MIN_ROWS = 30
# A group within them, such as the owners without rows, needs so many to have a say.
FEW_ROWS = 10
# The share of rows that may break a rule, as hand corrections and failed jobs do in real tables.
STRAYS = 0.01
# What a job keeps in step with other rows is so in this share of them. The rest may lag behind.
NEARLY_ALL = 0.9

# Bins are few, so that each has rows enough: so many frequent values, and so many ranges of the rest.
_LISTED_VALUES = 30
_QUANTILES = 8
# A flag for the top few owners explains only this much of the ranks of a total.
_LEAST_EXPLAINED = 0.02
# Steady times have no pause longer than this share of their span, between these two quantiles.
_LONGEST_PAUSE, _BULK = 0.2, (0.1, 0.98)


def ranks(x: np.ndarray) -> np.ndarray:
    """Each value's place from 0 to 1. Ties share theirs, and NULL comes first."""
    _, codes, counts = np.unique(np.where(np.isnan(x), -np.inf, x), return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / max(len(x), 1))[codes]


def correlation(x: np.ndarray, y: np.ndarray) -> float:
    """Of the ranks, where both are known."""
    both = ~np.isnan(x + y)
    if both.sum() < MIN_ROWS or not np.ptp(x[both]) or not np.ptp(y[both]):
        return 0.0
    return float(np.corrcoef(ranks(x[both]), ranks(y[both]))[0, 1])


def bins(x: np.ndarray, *, ordered: bool = False) -> np.ndarray:
    """Small codes: 0 for NULL, one for each frequent value, and one for the rest, or its quantiles."""
    codes, known = np.zeros(len(x), np.int64), ~np.isnan(x)
    values, places, counts = np.unique(x[known], return_inverse=True, return_counts=True)
    listed = np.argsort(-counts, kind="stable")[:_LISTED_VALUES]
    if len(values) > _LISTED_VALUES:
        listed = listed[counts[listed] > STRAYS * len(x)]
    of_value = 1 + len(listed) + ordered * ((np.cumsum(counts) - counts) * _QUANTILES // max(known.sum(), 1))
    of_value[listed] = 1 + np.arange(len(listed))
    codes[known] = of_value[places]
    return codes


def explained(codes: np.ndarray, y: np.ndarray) -> float:
    """The share of the variance of `y` that its bins explain, less twice what chance would."""
    centred, rows = y - y.mean(), np.bincount(codes)
    between = np.sum(np.bincount(codes, centred) ** 2 / np.maximum(rows, 1))
    return float(between / (centred @ centred) - 2 * np.sum(rows > 0) / len(y)) if centred.any() else 0.0


def depends(x: np.ndarray, y: np.ndarray) -> bool:
    return explained(bins(x, ordered=True), y) > _LEAST_EXPLAINED


def in_order_of(y: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Each category as the mean rank of `y` in its rows."""
    codes = np.unique(categories, return_inverse=True)[1]
    means: np.ndarray = np.bincount(codes, ranks(y)) / np.bincount(codes)
    return means[codes]


def strata(times: np.ndarray, count: int) -> np.ndarray:
    """Each row's stretch of time, oldest first, of `count` with about equal rows."""
    return np.minimum((ranks(times) * count).astype(np.int64), count - 1)


def is_steady(times: np.ndarray) -> bool:
    """Whether the times come all along, and not in a few batches such as terms or campaigns."""
    times = times[~np.isnan(times)]
    if len(np.unique(times)) < MIN_ROWS:
        return False
    # The oldest rows of a growing business are few and far apart.
    steps = np.quantile(times, np.linspace(*_BULK, MIN_ROWS))
    return bool(np.diff(steps).max() <= _LONGEST_PAUSE * (steps[-1] - steps[0]))


def latest(times: np.ndarray) -> float:
    """The last time, but for a few mistyped ones far beyond the rest. Without any, minus infinity."""
    times = times[~np.isnan(times)]
    if len(times) < MIN_ROWS:
        return float(times.max(initial=-np.inf))
    middle, late = np.quantile(times, [0.5, 1 - STRAYS], method="lower")
    return float(times[times <= late + (late - middle)].max())


def commonest(x: np.ndarray) -> float:
    values, counts = np.unique(x, return_counts=True)
    return float(values[counts.argmax()])


def equals(x: np.ndarray, value: float) -> np.ndarray:
    return np.isnan(x) if np.isnan(value) else x == value

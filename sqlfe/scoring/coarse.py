"""Coarse forms of columns and targets, which are enough to compare candidates.

A column becomes one-byte codes: 0 for missing, then quantile bins in order, or frequent categories.
"""

from collections.abc import Sequence

import numpy as np

from sqlfe.scoring.jit import kernel, read_only

BINS = 32
# Rarer classes are judged as one, so that the work does not grow with their number.
MAX_CLASSES = 8
_QUANTILE_ROWS = 2048
COMPARED_ROWS = 4096


def bin_numbers(x: np.ndarray) -> np.ndarray:
    """Codes for doubles whose rows are in random order.

    >>> bin_numbers(np.array([5.0, np.nan, 1.0, 5.0])).tolist()
    [2, 0, 1, 2]
    """
    head = x[:_QUANTILE_ROWS]
    known = np.sort(head[head == head])
    if len(x) > _QUANTILE_ROWS and (len(known) < 256 or known[len(known) // 16] == known[-len(known) // 16]):
        # Mostly missing or mostly one value: the first rows say too little about the others.
        known = np.sort(x[x == x])
    return _bin(read_only(x, np.float64), read_only(known, np.float64))


@kernel
def _bin(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    cuts = np.empty(BINS, np.float64)
    used = position = 0
    # Each bin takes an equal share of the rows that are left, so a common value costs only one bin.
    while position < len(known) and used < BINS - 2:
        goal = position + max(1, (len(known) - position) // (BINS - 1 - used))
        start, end = goal - 1, goal
        while start > position and known[start - 1] == known[goal - 1]:
            start -= 1
        while end < len(known) and known[end] == known[goal - 1]:
            end += 1
        position = start if start > position and end - start > goal - position else end
        cuts[used] = known[position - 1]
        used += position < len(known)
    for slot in range(used, BINS):
        cuts[slot] = np.inf
    codes = np.empty(len(x), np.uint8)
    for row in range(len(x)):
        value, below = x[row], 0
        for slot in range(BINS):
            below += value > cuts[slot]
        codes[row] = below + 1 if value == value else 0
    return codes


def bin_categories(codes: np.ndarray) -> np.ndarray:
    """Codes for categories, commonest first. The rare ones share the last."""
    counts = np.bincount(codes, minlength=1)
    code_of = np.full(len(counts), 2 * BINS - 1, np.uint8)
    common = 1 + np.argsort(-counts[1:], kind="stable")[: 2 * BINS - 2]
    code_of[0], code_of[common] = 0, np.arange(1, len(common) + 1)
    return code_of[codes]


def standardised_ranks(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Columns x first rows, whose products give rank correlations. Bins of whole numbers are uneven, so
    their codes alone would hide that two columns are in one order."""

    def ranks(codes: np.ndarray) -> np.ndarray:
        rows = np.bincount(codes)
        return (np.cumsum(rows) - rows / 2).astype(np.float32).take(codes)

    return standardised(np.array([ranks(codes[:COMPARED_ROWS]) for codes in columns]))


def standardised(x: np.ndarray) -> np.ndarray:
    """Each row at mean 0 and variance 1, or all 0 if only rounding errors vary in it."""
    x -= x.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", x, x) / x.shape[1])[:, None]
    x *= (deviations > 1e-3) / deviations.clip(1e-3)
    return x


def lumped(y: np.ndarray) -> tuple[np.ndarray, int]:
    """Class codes in which only the commonest classes stay apart, and how many there are."""
    counts = np.bincount(y)
    common = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_CLASSES)])
    code_of = np.full(len(counts), counts[common].argmin())
    code_of[common] = np.arange(len(common))
    return code_of[y], len(common)


def unit_for(size: float) -> float:
    """What to divide numbers of about this size by, so that a float32 holds them and their squares."""
    return size if size and not 1e-15 < size < 1e15 else 1.0


def periods(times: np.ndarray, count: int) -> np.ndarray:
    """Each row's stretch of time, of `count` with about equal rows. Rows at one time share a stretch."""
    return np.searchsorted(np.sort(times), times) * count // len(times)


def is_mostly_zero(y: np.ndarray) -> bool:
    return 0 < 2 * int(np.count_nonzero(y)) < len(y)


def compressed(y: np.ndarray) -> np.ndarray:
    """On a logarithmic scale past the typical non-zero value, so that a few cannot outweigh the rest."""
    return np.sign(y) * np.log1p(np.abs(y) / np.median(np.abs(y[y != 0])))


def simplified(y: np.ndarray, has_classes: bool) -> tuple[np.ndarray, int]:
    """A target as the search's own models take it, and its number of classes or 0."""
    return lumped(y) if has_classes else (tamed(y), 0)


def tamed(y: np.ndarray) -> np.ndarray:
    """A numerical target with its outliers pulled in, at mean 0 and variance 1."""
    y = compressed(y) if is_mostly_zero(y) else y
    low, high = np.quantile(y, [0.005, 0.995])
    clipped = y.clip(low, high) if low < high else y
    clipped = clipped / unit_for(np.abs(clipped).max())
    return (clipped - clipped.mean()) / (clipped.std() or 1)

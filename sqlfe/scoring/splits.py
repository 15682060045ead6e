"""The best two-part split of a tree's leaf on each of several variables, from histograms of small codes."""

from dataclasses import replace

import numpy as np

from sqlfe.scoring.binning import SortedColumn, finest_granularity
from sqlfe.scoring.intervals import span_cost
from sqlfe.scoring.jit import integer, kernel, subroutine

MAX_BINS = 256
MIN_LEAF_ROWS = 8
# Categories are ordered by their share of one class, for each of this many of the leaf's commonest classes.
_ORDERS = 4


class BinnedNumbers:
    """A numerical column as uint8 `bins` of about equal frequency, missing values in the lowest."""

    def __init__(self, x: np.ndarray) -> None:
        column = SortedColumn.of(x, np.arange(len(x), dtype=np.int32), len(x))
        edges, _, bins, rows = column.bins(min(finest_granularity(len(x)), 12), MAX_BINS)
        self.bins = np.empty(len(x), np.uint8)
        self.bins[rows] = bins
        self._neighbours = replace(column, keys=column.keys[(edges[1:-1, None] + [-1, 0]).ravel()])

    def cut_after(self, bins: int) -> float:
        """The right-closed cut that has this many bins at or below it."""
        return self._neighbours.cuts_at(np.array([2 * bins - 1]))[0]


class BinnedCategories:
    """A categorical column as uint8 `bins`: one for each of `values`, then one for all the rare codes."""

    def __init__(self, codes: np.ndarray) -> None:
        counts = np.bincount(codes)
        repeated = np.flatnonzero(counts > 1)
        self.values = repeated[np.argsort(-counts[repeated], kind="stable")[: MAX_BINS - 1]]
        bin_of = np.full(len(counts), len(self.values), np.uint8)
        bin_of[self.values] = np.arange(len(self.values))
        self.bins = bin_of[codes]


@subroutine
def _sort_by_share(order: np.ndarray, counts: np.ndarray, label: int, shares: np.ndarray) -> None:
    for i in range(len(order)):
        moving, size = order[i], 0
        for j in range(counts.shape[1]):
            size += counts[moving, j]
        shares[moving] = counts[moving, label] / size
        place = i
        while place > 0 and shares[order[place - 1]] > shares[moving]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = moving


@kernel
def best_splits(
    bins: np.ndarray,
    categorical: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    commonest: np.ndarray,
    log_factorial: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each variable, the nats of mix and labels that its best split of `rows` saves, and that split.

    `bins` is variables x all rows, `labels` the classes of `rows`, `commonest` the classes by falling count.
    A split is MAX_BINS sides: -1 or 1, or 0 for a bin that is empty here. With none, the saving is -inf.
    """
    classes = len(commonest)
    savings = np.empty(len(bins), np.float64)
    sides = np.empty((len(bins), MAX_BINS), np.int64)
    counts = np.zeros((MAX_BINS, classes), np.int32)
    running = np.zeros((MAX_BINS + 1, classes), np.int32)
    order, sizes = np.empty(MAX_BINS, np.int64), np.empty(MAX_BINS, np.int64)
    shares = np.empty(MAX_BINS, np.float64)
    start = integer(0)
    for variable in range(len(bins)):
        bin_of = bins[variable]
        for n in range(len(rows)):
            counts[bin_of[np.uint64(rows[n])], np.uint32(labels[n])] += 1
        used = integer(0)
        for b in range(MAX_BINS):
            sides[variable, b] = sizes[b] = 0
            for j in range(classes):
                sizes[b] += counts[b, j]
            order[used] = b
            used += sizes[b] > 0
        savings[variable] = -np.inf
        for turn in range(min(classes, _ORDERS) if categorical[variable] and classes > 2 else 1):
            if categorical[variable]:
                _sort_by_share(order[:used], counts, commonest[turn], shares)
            for i in range(used):
                for j in range(classes):
                    running[i + 1, j] = running[i, j] + counts[order[i], j]
            whole = span_cost(running, start, used, classes - 1, log_factorial)
            below = best_cut = 0
            for cut in range(1, used):
                below += sizes[order[cut - 1]]
                if MIN_LEAF_ROWS <= below <= len(rows) - MIN_LEAF_ROWS:
                    saving = whole - span_cost(running, start, cut, classes - 1, log_factorial)
                    saving -= span_cost(running, cut, used, classes - 1, log_factorial)
                    if saving > savings[variable]:
                        savings[variable], best_cut = saving, cut
            for i in range(used if best_cut else 0):
                sides[variable, order[i]] = -1 if i < best_cut else 1
        for i in range(used):
            for j in range(classes):
                counts[order[i], j] = 0
    return savings, sides

"""From a column to a small table of counts: sorting, candidate cuts and tabulation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlfe.scoring.codes import cut_between
from sqlfe.scoring.jit import integer, kernel, read_only

_MAGNITUDE = (1 << 63) - 1
_INFINITY = 0x7FF << 52
_NAN = 0xFFF << 51


def candidate_cuts(
    values: Sequence[float] | np.ndarray, counts: Sequence[int] | np.ndarray, granularity: int
) -> list[float]:
    """The right-closed cuts that a granularity g allows: those nearest to the 2^g quantiles.

    `values` are distinct and ascending, with NaN first if some are missing; `counts` are their rows.
    A NaN cut leaves the missing values alone in the first bin.

    >>> candidate_cuts([1, 2, 3, 4], [10, 10, 10, 10], 1), candidate_cuts([1, 2, 3], [30, 5, 5], 2)
    ([2.5], [1.5])
    """
    if len(values) < 2:
        return []
    ends = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
    edges, _ = quantile_edges(ends, min(granularity, finest_granularity(int(ends[-1]))), len(values))
    return [cut_between(float(values[edge - 1]), float(values[edge])) for edge in edges[1:-1]]


def finest_granularity(rows: int) -> int:
    """G = ceil(log2 rows), at which every boundary between two values is a candidate cut."""
    return max(1, (rows - 1).bit_length())


@kernel
def quantile_edges(ends: np.ndarray, depth: int, max_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The candidate cuts of the finest granularity up to `depth` that has at most `max_bins` bins.

    `ends[d]` counts the rows of the d lowest distinct values. Returns the bins' edges as indices into `ends`,
    both extremes included, and the first granularity at which each is a candidate (0 for the extremes).
    """
    distinct = len(ends) - 1
    rows, slots = ends[distinct], 1 << depth
    edges = np.empty(distinct + 1, np.int64)
    levels = np.empty(distinct + 1, np.int64)
    edges[0] = levels[0] = 0
    last, nearest = 0, 1
    for quantile in range(1, slots):
        # Distances are doubled and scaled by the slots to stay whole. A tie goes away from the median.
        goal = 2 * quantile * rows + (2 * quantile > slots)
        while nearest < distinct and (ends[nearest] + ends[nearest + 1]) * slots < goal:
            nearest += 1
        if nearest == distinct:
            break
        level, rest = depth, quantile
        while rest & 1 == 0:
            level -= 1
            rest >>= 1
        if edges[last] != nearest:
            last += 1
            edges[last], levels[last] = nearest, level
        elif level < levels[last]:
            levels[last] = level
    while last >= max_bins:
        kept = 0
        for i in range(1, last + 1):
            edges[kept + 1], levels[kept + 1] = edges[i], levels[i]
            kept += levels[i] < depth
        last, depth = kept, depth - 1
    edges[last + 1], levels[last + 1] = distinct, 0
    return edges[: last + 2], levels[: last + 2]


@dataclass(frozen=True, eq=False)
class SortedColumn:
    """A numerical column in ascending order, missing values first, each row carrying a small label.

    Value and label share one 64-bit key, since NumPy sorts integers several times faster than it argsorts.
    If the two do not fit, the value loses its `dropped` last bits, and values that close count as tied.
    """

    keys: np.ndarray
    label_bits: int
    origin: int
    dropped: int

    @classmethod
    def of(cls, x: np.ndarray, labels: np.ndarray, label_count: int) -> "SortedColumn":
        """Sort `x`, whose rows have the int32 `labels` in 0..label_count-1."""
        label_bits = (label_count - 1).bit_length()
        keys, missing, origin, dropped = _pack(read_only(x, np.float64).view(np.int64), labels, label_bits)
        keys[missing:].sort()
        return cls(keys, label_bits, origin, dropped)

    def bins(self, depth: int, max_bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """As `quantile_edges`, with edges as row positions; then each sorted row's bin, and its label."""
        ends = _value_ends(self.keys, self.label_bits)
        edges, levels = quantile_edges(ends, depth, max_bins)
        edges = ends[edges]
        return edges, levels, *_unpack(self.keys, self.label_bits, edges)

    def cuts_at(self, positions: np.ndarray) -> tuple[float, ...]:
        """For each position, the cut that has that many sorted rows at or below it."""
        gaps = _gaps(self.keys, positions, self.label_bits, self.origin, self.dropped).view(np.float64)
        return tuple(min(max(cut_between(a, b), least), most) for a, b, least, most in gaps.tolist())


@kernel
def _gaps(keys: np.ndarray, positions: np.ndarray, label_bits: int, origin: int, dropped: int) -> np.ndarray:
    """At each position, as bit patterns: the rounded values on either side, and the limits of a safe cut."""
    gaps = np.empty((len(positions), 4), np.int64)
    half = (1 << dropped) >> 1  # The true values lie within this of the rounded ones.
    for i in range(len(positions)):
        below, above = keys[positions[i] - 1] >> label_bits, keys[positions[i]] >> label_bits
        gaps[i, 0], gaps[i, 1] = (below - 1 + origin) << dropped, (above - 1 + origin) << dropped
        gaps[i, 2], gaps[i, 3] = gaps[i, 0] + half - (half > 0), gaps[i, 1] - half - 1
        for k in range(4):
            pattern = ~_MAGNITUDE | -gaps[i, k] if gaps[i, k] < 0 else gaps[i, k]
            gaps[i, k] = pattern if below else _NAN
    return gaps


@kernel
def _pack(bits: np.ndarray, labels: np.ndarray, label_bits: int) -> tuple[np.ndarray, int, int, int]:
    """Keys for the doubles whose bit patterns are `bits`: those of missing values first, with value 0.

    A double's ordinal is how many doubles it lies above zero. Its value is that, rounded, less the least's.
    """
    rows = len(bits)
    low, high = _INFINITY, -_INFINITY
    for row in range(rows):
        size = bits[row] & _MAGNITUDE
        ordinal = -size if bits[row] < 0 else size
        as_low = ordinal if size <= _INFINITY else _INFINITY
        as_high = ordinal if size <= _INFINITY else -_INFINITY
        low = as_low if as_low < low else low
        high = as_high if as_high > high else high
    dropped = 0
    while (high >> 2) - (low >> 2) + 1 >> dropped >= 1 << (60 - label_bits):
        dropped += 1
    origin, half = low >> dropped, (1 << dropped) >> 1
    keys = np.empty(rows, np.int64)
    missing = 0
    for row in range(rows):
        size = bits[row] & _MAGNITUDE
        ordinal = -size if bits[row] < 0 else size
        # Writing to both ends avoids a branch that scattered missing values would make unpredictable.
        absent = integer(size > _INFINITY)
        key = (((ordinal + half >> dropped) - origin + 1) & (absent - 1)) << label_bits | labels[row]
        keys[np.uint64(missing)] = keys[np.uint64(rows - 1 - row + missing)] = key
        missing += absent
    return keys, missing, origin, dropped


@kernel
def _value_ends(keys: np.ndarray, label_bits: int) -> np.ndarray:
    ends = np.empty(len(keys) + 1, np.int64)
    ends[0] = 0
    distinct = 1
    for row in range(1, len(keys)):
        ends[np.uint64(distinct)] = row
        distinct += (keys[np.uint64(row)] ^ keys[np.uint64(row - 1)]) >> label_bits != 0
    ends[distinct] = len(keys)
    return ends[: distinct + 1]


@kernel
def _unpack(keys: np.ndarray, label_bits: int, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bins = np.empty(len(keys), np.int32)
    labels = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        labels[row] = keys[row] & ((1 << label_bits) - 1)
    for i in range(len(edges) - 1):
        for row in range(edges[i], edges[i + 1]):
            bins[np.uint64(row)] = i
    return bins, labels


@kernel
def tabulate(
    rows: np.ndarray, bin_of: np.ndarray, columns: np.ndarray, class_of: np.ndarray, bins: int, classes: int
) -> np.ndarray:
    """Running counts, (bins + 1) x classes: entry [b, j] counts the examples of class j in bins below b.

    Example n is in bin `bin_of[rows[n]]` and class `class_of[columns[n]]`. All four arrays are int32.
    """
    running = np.empty((bins + 1, classes), np.int32)
    for b in range(bins + 1):
        for j in range(classes):
            running[b, j] = 0
    for n in range(len(rows)):
        running[np.uint32(bin_of[np.uint32(rows[n])] + 1), np.uint32(class_of[np.uint32(columns[n])])] += 1
    for b in range(bins):
        for j in range(classes):
            running[b + 1, j] += running[b, j]
    return running

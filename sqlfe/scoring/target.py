"""The target of a task, with all that can be worked out before any variable is seen."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sqlfe.scoring.binning import finest_granularity, quantile_edges
from sqlfe.scoring.codes import LN2, bounded_code, cut_between, log_normaliser, star_length

MAX_INTERVALS = 4096
# A numerical target is cut only between this many bins of about equal frequency.
_TARGET_BINS = 4096


@cache
def code_lengths(bits: int) -> np.ndarray:
    """A table for n up to 2^bits, in which U(n | m) = table[0, n] + table[1, m]."""
    numbers = range(1, (1 << bits) + 1)
    return np.array([[0.0, *map(star_length, numbers)], [0.0, *map(log_normaliser, numbers)]])


def log_factorials(largest: int) -> np.ndarray:
    """ln n! for n = 0..largest."""
    logs = np.log(np.arange(largest + 1).clip(1))
    return np.cumsum(logs, dtype=np.longdouble).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Target:
    """What variables are judged against. Build it once per task; threads may share it.

    `labels` holds each row's class or, for a numerical target, its bin among a few thousand of about equal
    frequency; `totals` counts the rows of each. A numerical target also has its `values`, and `bounds`:
    for each boundary between two bins, the values just below and just above it.

    >>> round(Target.of_classes(np.repeat([0, 1, 2], 50)).null_cost, 6)
    169.627965
    """

    labels: np.ndarray
    totals: np.ndarray
    log_factorial: np.ndarray
    values: np.ndarray | None = None
    bounds: np.ndarray | None = None

    @classmethod
    def of_classes(cls, codes: np.ndarray) -> "Target":
        """A class target, from each row's class in 0..J-1."""
        if len(codes) == 0:
            raise ValueError("A target needs at least one row.")
        totals = np.bincount(codes)
        return cls(np.array(codes, np.int32), totals, log_factorials(len(codes) + len(totals)))

    @classmethod
    def of_numbers(cls, y: np.ndarray) -> "Target":
        """A numerical target. Only the order of its values matters."""
        y = np.array(y, np.float64)
        if len(y) == 0 or np.isnan(y).any():
            raise ValueError("A target needs at least one row, and a value in each.")
        values, ranks, counts = np.unique(y, return_inverse=True, return_counts=True)
        ends = np.concatenate([[0], np.cumsum(counts)])
        edges, _ = quantile_edges(ends, finest_granularity(len(y)), _TARGET_BINS)
        labels = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))[ranks]
        bounds = np.column_stack([values[edges[1:-1] - 1], values[edges[1:-1]]])
        return cls(labels, np.diff(ends[edges]), log_factorials(len(y) + len(edges)), y, bounds)

    @property
    def rows(self) -> int:
        return len(self.labels)

    @property
    def is_numerical(self) -> bool:
        return self.values is not None

    @cached_property
    def null_preparation_cost(self) -> float:
        if self.is_numerical:
            return 0.0
        others, table = len(self.totals) - 1, self.log_factorial
        return float(table[self.rows + others] - table[self.rows] - table[others])

    @cached_property
    def null_data_cost(self) -> float:
        return self.data_cost(np.array([[self.rows]]) if self.is_numerical else self.totals[None])

    @cached_property
    def null_cost(self) -> float:
        """The cost, in nats, of the model that uses no variable."""
        return LN2 + self.null_preparation_cost + self.null_data_cost

    def data_cost(self, counts: np.ndarray) -> float:
        """The cost of the rows' classes or ranks, given their counts by part and class or target interval."""
        cost = self.log_factorial[counts.sum(axis=1)].sum() - self.log_factorial[counts].sum()
        if self.is_numerical:
            cost += self.log_factorial[counts.sum(axis=0)].sum()
        return float(cost)

    def cut_below(self, label: int) -> float:
        """The right-closed cut between a bin of a numerical target and the one before."""
        assert self.bounds is not None
        return cut_between(*self.bounds[label - 1].tolist())

    def starts_near(self, ranks: np.ndarray) -> tuple[int, ...]:
        """The labels at which intervals start if a numerical target is cut at about these ranks."""
        return tuple(sorted(set(self.ends.searchsorted(ranks).clip(1, len(self.totals) - 1).tolist())))

    @cached_property
    def ends(self) -> np.ndarray:
        """How many rows have a label below 0, 1, ... up to all of them."""
        return np.concatenate([[0], np.cumsum(self.totals)])

    @cached_property
    def level_costs(self) -> np.ndarray:
        """By granularity: what cutting a numerical variable costs at all, and what each cut adds."""
        finest = finest_granularity(self.rows)
        costs = np.zeros((finest + 1, 2))
        for level in range(1, finest + 1):
            places = max(min(1 << level, self.rows) - 1, 1)
            costs[level] = bounded_code(level, finest) + log_normaliser(places), math.log(places)
        return costs

    @cached_property
    def count_costs(self) -> np.ndarray:
        """By number of cuts: the part of their cost that is the same at every granularity."""
        size = min(self.rows, MAX_INTERVALS)
        return code_lengths(size.bit_length())[0, :size] - self.log_factorial[:size]

"""A numerical target: the variable's parts and the target's intervals are improved in turn."""

from typing import NamedTuple

import numpy as np

from sqlfe.scoring.axes import Axis, Solution
from sqlfe.scoring.binning import finest_granularity, quantile_edges, tabulate
from sqlfe.scoring.codes import bounded_code
from sqlfe.scoring.intervals import best_intervals
from sqlfe.scoring.target import Target, code_lengths

MAX_TARGET_INTERVALS = 128
_STARTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_QUICK_STARTS = (2, 4, 8, 16, 32)
_QUICK_TARGET_BINS = 128
_FRESH_TARGET_BINS = 64
_SHAKES = 12
# A round that gains less than this many nats, or this share of the saving, ends a descent.
_LEAST_GAIN = 0.01
_LEAST_SHARE = 2e-4


class Grid(NamedTuple):
    """Preparation plus data cost, the variable's parts, and the labels at which target intervals start."""

    cost: float
    solution: Solution
    starts: tuple[int, ...]


def best_grid(axis: Axis, target: Target, *, quick: bool) -> Grid:
    """The cheapest grid found with at least two parts on each side."""
    search = _GridSearch(axis, target, quick)
    grids = [search.given_starts(search.starts_given(axis.rough_parts()))]
    best_even, misses = np.inf, 0
    for intervals in _QUICK_STARTS if quick else _STARTS:
        grid = search.given_starts(search.even_starts(intervals))
        grids.append(grid if quick else search.descend(grid, rounds=3))
        best_even, misses = min(best_even, grids[-1].cost), 0 if grids[-1].cost < best_even else misses + 1
        if misses == (1 if quick else 2):
            break
    best = min(grids, key=lambda grid: grid.cost)
    best = search.descend(best, rounds=2 if quick else 20)
    if quick or best.cost >= target.null_data_cost:
        return best
    random = np.random.default_rng(0)
    for _ in range(_SHAKES):
        shaken = search.descend(search.given_starts(search.shake(best.starts, random)), rounds=4)
        best = min(best, shaken, key=lambda grid: grid.cost)
    return search.descend(best, rounds=20)


class _GridSearch:
    """The two half-steps of the search. Each finds the best of one axis while the other stands still."""

    def __init__(self, axis: Axis, target: Target, quick: bool) -> None:
        self._axis, self._target = axis, target
        self._labels = np.arange(len(target.totals), dtype=np.int32)
        self._solved: dict[tuple[int, ...], Grid] = {}
        depth = min(finest_granularity(target.rows), 13)
        bins = _QUICK_TARGET_BINS if quick else len(target.totals)
        self._edges, levels = quantile_edges(target.ends, depth, bins)
        self._bin_of = np.repeat(self._labels[: len(levels) - 1], np.diff(self._edges))
        # Target cuts cost the same anywhere, so three steps from coarse to fine are enough.
        self._levels = np.searchsorted([0, 5, 8], levels)
        self._level_costs = np.zeros((4, 2))

    def given_starts(self, starts: tuple[int, ...]) -> Grid:
        """The best parts of the variable for these target intervals."""
        if starts not in self._solved:
            target, edges = self._target, np.array([0, *starts, len(self._labels)])
            interval_of = self._labels[: len(starts) + 1].repeat(edges[1:] - edges[:-1])
            solution = self._axis.solve(interval_of, len(starts) + 1)
            ranks = float(target.log_factorial[solution.running[-1]].sum())
            cost = solution.cost + ranks + bounded_code(len(starts), target.rows - 1)
            self._solved[starts] = Grid(cost, solution, starts)
        return self._solved[starts]

    def starts_given(self, part_of: np.ndarray) -> tuple[int, ...]:
        """The best target intervals for these parts of the variable's bins."""
        axis, table, bins = self._axis, self._target.log_factorial, len(self._edges) - 1
        parts = int(part_of.max()) + 1
        running = tabulate(axis.labels, self._bin_of, axis.codes, part_of[axis.bin_of], bins, parts)
        most = min(bins, MAX_TARGET_INTERVALS)
        mixes = table[running[-1][:, None] + self._labels[:most]].sum(axis=0) - parts * table[:most]
        count_costs = mixes + code_lengths(MAX_TARGET_INTERVALS.bit_length())[0, :most]
        _, _, interval_of = best_intervals(
            running, self._levels, 0, table, self._level_costs, count_costs, _FRESH_TARGET_BINS
        )
        return tuple(self._edges[interval_of.searchsorted(self._labels[1 : interval_of[-1] + 1])].tolist())

    def descend(self, grid: Grid, rounds: int) -> Grid:
        """Improve each axis in turn until little is gained."""
        for _ in range(rounds):
            after = self.given_starts(self.starts_given(grid.solution.part_of))
            gain = grid.cost - after.cost
            grid = after if gain > 0 else grid
            if gain < max(_LEAST_GAIN, _LEAST_SHARE * (self._target.null_data_cost - grid.cost)):
                break
        return grid

    def even_starts(self, intervals: int) -> tuple[int, ...]:
        """Target intervals of about equal frequency."""
        return self._target.starts_near(np.arange(1, intervals) * (self._target.rows / intervals))

    def shake(self, starts: tuple[int, ...], random: np.random.Generator) -> tuple[int, ...]:
        """Respace the intervals, with up to two more or one fewer, keeping their density along the target."""
        ranks = self._target.ends[[0, *starts, -1]]
        intervals = int(np.clip(len(starts) + random.integers(0, 4), 2, MAX_TARGET_INTERVALS))
        places = (np.arange(1, intervals) + random.uniform(-0.3, 0.3, intervals - 1)) / intervals
        return self._target.starts_near(np.interp(places, np.linspace(0, 1, len(ranks)), ranks))

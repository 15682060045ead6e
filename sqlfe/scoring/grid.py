"""A numerical target: the variable's parts and the target's intervals are improved in turn."""

from itertools import combinations
from operator import attrgetter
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
_FINAL_FRESH_TARGET_BINS = 2048
_ENUMERATED_LABELS = 6
_DESCENTS = 3
_FEW_CUTS = 8
_SHAKES = 16
# Restarts end early once tables with this many cells in all have been partitioned.
_WORK = 1_000_000
# A round that gains less than this many nats, or this share of the saving, ends a descent.
_LEAST_GAIN = 0.01
_LEAST_SHARE = 2e-4
_COST = attrgetter("cost")


class Grid(NamedTuple):
    """Preparation plus data cost, the variable's parts, and the labels at which target intervals start."""

    cost: float
    solution: Solution
    starts: tuple[int, ...]


def best_grid(axis: Axis, target: Target, *, quick: bool) -> Grid:
    """The cheapest grid found with at least two parts on each side."""
    search = _GridSearch(axis, target, quick)
    if not quick and len(target.totals) <= _ENUMERATED_LABELS:
        labels = range(1, len(target.totals))
        every = (starts for cuts in labels for starts in combinations(labels, cuts))
        return min(map(search.given_starts, every), key=_COST)
    evens: list[Grid] = []
    patience = 1 if quick else 2
    for intervals in _QUICK_STARTS if quick else _STARTS:
        evens.append(search.given_starts(search.even_starts(intervals)))
        if np.argmin([grid.cost for grid in evens]) + patience < len(evens):
            break
    from_variable = search.given_starts(search.starts_given(axis.rough_parts()))
    if quick:
        return search.descend(min(from_variable, *evens, key=_COST), rounds=2)
    hopeful = [from_variable, *sorted(evens, key=_COST)[:_DESCENTS]]
    best = min((search.descend(grid, rounds=3) for grid in hopeful), key=_COST)
    random = np.random.default_rng(0)
    for _ in range(_SHAKES):
        if best.cost >= target.null_data_cost or search.work > _WORK:
            break
        shaken = search.descend(search.given_starts(search.shake(best.starts, random)), rounds=4)
        best = min(best, shaken, key=_COST)
    search.effort = _FINAL_FRESH_TARGET_BINS
    return search.descend(best, rounds=8)


class _GridSearch:
    """The two half-steps of the search. Each finds the best of one axis while the other stands still."""

    def __init__(self, axis: Axis, target: Target, quick: bool) -> None:
        self._axis, self._target = axis, target
        self._labels = np.arange(len(target.totals), dtype=np.int32)
        self.work, self.effort = 0, _FRESH_TARGET_BINS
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
            self.work += self._axis.cells_per_class * (len(starts) + 1)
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
            running, self._levels, 0, table, self._level_costs, count_costs, self.effort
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
        """Add a cut and drop some; or respace the intervals, with up to two more or one fewer."""
        ranks = self._target.ends[[0, *starts, -1]]
        if len(starts) < _FEW_CUTS and random.random() < 0.5:
            kept = ranks[1:-1][random.random(len(starts)) < 0.7]
            return self._target.starts_near(np.append(kept, random.uniform(0, ranks[-1])))
        intervals = int(np.clip(len(starts) + random.integers(0, 4), 2, MAX_TARGET_INTERVALS))
        places = (np.arange(1, intervals) + random.uniform(-0.3, 0.3, intervals - 1)) / intervals
        return self._target.starts_near(np.interp(places, np.linspace(0, 1, len(ranks)), ranks))

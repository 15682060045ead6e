"""A variable reduced to bins, ready to be partitioned against any classes made of the target's labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sqlfe.scoring.binning import SortedColumn, finest_granularity, tabulate
from sqlfe.scoring.codes import bounded_code
from sqlfe.scoring.groups import best_groups
from sqlfe.scoring.intervals import best_intervals
from sqlfe.scoring.target import Target, code_lengths

_ROUGH_PARTS = 8
# Grouping a bin takes about this many times longer than placing one in an interval.
_GROUPING_WORK = 6


@dataclass(frozen=True)
class Effort:
    """How hard a search tries."""

    depth: int  # The finest granularity of a numerical variable.
    bins: int  # The most bins of a numerical variable.
    slots: int  # The most slots of a categorical variable.
    fresh_bins: int  # Granularities with up to this many bins are searched from nothing.
    seed_groups: int  # Merging starts from this many groups.
    slot_growth: float  # A granularity of a categorical variable needs this many times the last one's slots.
    shakes: int = 0  # Random restarts of a grouping.


class Solution(NamedTuple):
    """Parts of an axis: their preparation and label cost, each bin's part, and the prior they pay."""

    cost: float
    part_of: np.ndarray
    running: np.ndarray
    granularity: int
    slots: int
    garbage_group: int = -1


class NumberAxis:
    """A numerical variable. Example n, in sorted order, is in bin `bin_of[codes[n]]` and has `labels[n]`."""

    def __init__(self, x: np.ndarray, target: Target, effort: Effort) -> None:
        self._target, self._effort = target, effort
        self._column = SortedColumn.of(x, target.labels, len(target.totals))
        self._depth = min(effort.depth, finest_granularity(target.rows))
        self._edges, self._levels, self.codes, self.labels = self._column.bins(self._depth, effort.bins)
        self.bins = len(self._edges) - 1
        self.bin_of = np.arange(self.bins, dtype=np.int32)
        self.cells_per_class = self.bins

    def solve(self, class_of: np.ndarray, classes: int) -> Solution:
        """The best intervals when label l counts as class `class_of[l]`."""
        target = self._target
        running = tabulate(self.codes, self.bin_of, self.labels, class_of, self.bins, classes)
        cost, granularity, part_of = best_intervals(
            running,
            self._levels,
            classes - 1,
            target.log_factorial,
            target.level_costs[: self._depth + 1],
            target.count_costs,
            self._effort.fresh_bins,
        )
        return Solution(cost, part_of, running, granularity, min(1 << granularity, target.rows))

    def rough_parts(self) -> np.ndarray:
        """Each bin's part among a few chosen without the target."""
        return np.cumsum(self._levels[:-1] < _ROUGH_PARTS.bit_length(), dtype=np.int32) - 1

    def describe(self, solution: Solution) -> dict[str, Any]:
        """The fields of a Partition that say what the parts are."""
        starts = solution.part_of.searchsorted(self.bin_of[1 : solution.part_of[-1] + 1])
        return {
            "counts": np.diff(solution.running[[0, *starts.tolist(), self.bins]], axis=0).astype(np.int64),
            "cuts": self._column.cuts_at(self._edges[starts]),
        }


class CategoryAxis:
    """A categorical variable. Its bins are its values, commonest first; the last bin pools the rarest."""

    def __init__(self, codes: np.ndarray, target: Target, effort: Effort) -> None:
        self._target, self._effort = target, effort
        self.codes, self.labels = np.array(codes, np.int32), target.labels
        counts = np.bincount(codes)
        self._distinct = int(np.count_nonzero(counts))
        repeated = np.flatnonzero(counts > 1)
        self._values = repeated[np.argsort(-counts[repeated], kind="stable")]
        if self._distinct == len(repeated) + 1:
            self._values = np.append(self._values, np.flatnonzero(counts == 1))
        self._options = self._granularities(counts[repeated])
        self.bins = max(self._options, default=1)
        self.bin_of = np.full(len(counts), self.bins - 1, np.int32)
        self.bin_of[self._values[: self.bins - 1]] = np.arange(self.bins - 1)
        finest = finest_granularity(target.rows)
        self.cells_per_class = self.bins * _GROUPING_WORK
        self._slot_counts = np.array(list(self._options), np.int64)
        self._level_costs = np.array([bounded_code(level, finest) for level in self._options.values()])

    def _granularities(self, counts: np.ndarray) -> dict[int, int]:
        """The numbers of slots worth trying, each with the first granularity that gives it."""
        rows = self._target.rows
        least_rows = [-(-rows >> level) for level in range(1, finest_granularity(rows))]
        frequent = len(counts) - np.sort(counts).searchsorted(least_rows)
        options: dict[int, int] = {}
        for level, values in enumerate(frequent.tolist(), 1):
            slots = min(values + 1, self._distinct)
            if 2 <= slots <= self._effort.slots:
                options.setdefault(slots, level)
        kept: list[int] = []
        for slots in reversed(options):
            if not kept or slots * self._effort.slot_growth <= kept[-1]:
                kept.append(slots)
        return {slots: options[slots] for slots in reversed(kept)}

    def solve(self, class_of: np.ndarray, classes: int) -> Solution:
        """The best groups when label l counts as class `class_of[l]`."""
        running = tabulate(self.codes, self.bin_of, self.labels, class_of, self.bins, classes)
        cost, option, garbage_group, part_of = best_groups(
            running,
            self._slot_counts,
            self._level_costs,
            self._target.log_factorial,
            code_lengths(self.bins.bit_length()),
            self._effort.seed_groups,
            self._effort.shakes,
        )
        slots = int(self._slot_counts[option])
        return Solution(cost, part_of, running, self._options[slots], slots, garbage_group)

    def rough_parts(self) -> np.ndarray:
        """Each bin's part among a few chosen without the target."""
        return np.arange(self.bins, dtype=np.int32).clip(max=_ROUGH_PARTS - 1)

    def describe(self, solution: Solution) -> dict[str, Any]:
        """The fields of a Partition that say what the parts are."""
        group_of = solution.part_of[: solution.slots]
        pooled = solution.slots < self._distinct
        listed = self._values[: solution.slots - pooled]
        groups: list[list[int]] = [[] for _ in range(group_of.max() + 1)]
        for code, group in zip(listed.tolist(), group_of.tolist(), strict=False):
            groups[group].append(code)
        counts = np.zeros((len(groups), solution.running.shape[1]), np.int64)
        np.add.at(counts, solution.part_of, np.diff(solution.running, axis=0))
        garbage = solution.garbage_group
        return {
            "counts": counts,
            "groups": tuple(map(tuple, groups)),
            "default_group": int(group_of[-1]) if pooled or garbage < 0 else garbage,
            "garbage_slots": int(np.count_nonzero(group_of == garbage)),
        }


Axis = NumberAxis | CategoryAxis

"""Judge one variable by MODL: find its cheapest intervals or groups, and what they save over ignoring it.

>>> target = Target.of_classes(np.repeat([0, 1], 50))
>>> partition = partition_numbers(np.arange(100.0), target, price=1.0)
>>> partition.cuts, partition.counts.tolist(), round(partition.level, 2)
((49.5,), [[50, 0], [0, 50]], 0.86)
"""

from dataclasses import replace

import numpy as np

from sqlfe.scoring.axes import Axis, CategoryAxis, Effort, NumberAxis
from sqlfe.scoring.codes import LN2
from sqlfe.scoring.grid import best_grid
from sqlfe.scoring.partition import Partition
from sqlfe.scoring.target import Target

__all__ = ["Partition", "Target", "partition_categories", "partition_numbers"]

_FULL = Effort(
    depth=21, bins=1 << 21, slots=1 << 17, fresh_bins=2048, seed_groups=100, slot_growth=1.0, shakes=40
)
_QUICK = Effort(depth=12, bins=128, slots=1 << 15, fresh_bins=32, seed_groups=24, slot_growth=1.5)
# A grid solves the variable's side dozens of times.
_FULL_GRID = Effort(depth=14, bins=1024, slots=1 << 14, fresh_bins=64, seed_groups=48, slot_growth=1.2)
_QUICK_GRID = Effort(depth=11, bins=64, slots=1 << 14, fresh_bins=32, seed_groups=16, slot_growth=2.0)
# The largest table of bins by classes, which bounds memory when classes are many.
_MAX_CELLS = 1 << 22


def partition_numbers(x: np.ndarray, target: Target, price: float, *, quick: bool = False) -> Partition:
    """The best intervals of `x`, which has one number per row of the target and NaN where it is missing.

    `price` is the cost of naming the variable, in nats. `quick` searches less: the partition and its cost
    are still exact, but a cheaper one is more often missed.
    """
    _check_rows(x, target)
    return _partition(NumberAxis(x, target, _effort(target, quick)), target, price, quick)


def partition_categories(
    codes: np.ndarray, target: Target, price: float, *, quick: bool = False
) -> Partition:
    """The best groups of `codes`, integers from 0 among which "missing" is one like any other.

    The other arguments are those of `partition_numbers`.
    """
    _check_rows(codes, target)
    return _partition(CategoryAxis(codes, target, _effort(target, quick)), target, price, quick)


def _check_rows(column: np.ndarray, target: Target) -> None:
    # Kernels do not check their indices.
    if np.shape(column) != (target.rows,):
        raise ValueError(
            f"Expected a column of {target.rows} rows, as the target has: got {np.shape(column)}."
        )


def _effort(target: Target, quick: bool) -> Effort:
    if target.is_numerical:
        return _QUICK_GRID if quick else _FULL_GRID
    effort, most = _QUICK if quick else _FULL, max(_MAX_CELLS // len(target.totals), 2)
    if most >= max(effort.bins, effort.slots):
        return effort
    return replace(effort, bins=min(effort.bins, most), slots=min(effort.slots, most))


def _partition(axis: Axis, target: Target, price: float, quick: bool) -> Partition:
    labels = len(target.totals)
    if axis.bins < 2 or labels < 2:
        return _null_partition(target)
    starts: tuple[int, ...] = ()
    if target.is_numerical:
        cost, solution, starts = best_grid(axis, target, quick=quick)
    else:
        solution = axis.solve(np.arange(labels, dtype=np.int32), labels)
        cost = solution.cost
    if LN2 + price + cost >= target.null_cost - 1e-9:
        return _null_partition(target)
    parts = axis.describe(solution)
    data_cost = target.data_cost(parts["counts"])
    return Partition(
        construction_cost=LN2 + price,
        preparation_cost=cost - data_cost,
        data_cost=data_cost,
        null_cost=target.null_cost,
        target_cuts=tuple(map(target.cut_below, starts)),
        granularity=solution.granularity,
        slots=solution.slots,
        **parts,
    )


def _null_partition(target: Target) -> Partition:
    counts = np.array([[target.rows] if target.is_numerical else target.totals])
    return Partition(LN2, target.null_preparation_cost, target.null_data_cost, target.null_cost, counts)

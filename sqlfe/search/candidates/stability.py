"""Columns that say little about later rows, because their values drift, or come and go."""

from collections.abc import Iterable, Sequence

import numpy as np

from sqlfe.formula.nodes import Node, Weights, walk
from sqlfe.scoring.coarse import periods
from sqlfe.search.candidates.pool import Entry, Pool
from sqlfe.search.task.task import Task
from sqlfe.search.task.values import Values

# A category is fleeting if, of this share of the latest rows, that share has a value that is new.
_LATEST_SHARE = 0.25
_MOST_NEW = 0.33
# Finer periods would hold too few rows of each bin to compare.
_PERIODS = 8


def lasting(pool: Pool, entries: Iterable[Entry]) -> list[Entry]:
    """`entries`, less the categories in which many of the latest rows have a value that is new.

    Such a column names a person or a season. It fits the training rows, and crowds out what would last.
    """
    entries, times = list(entries), pool.task.labelled.times
    if times is None or not np.ptp(times):
        return entries
    is_late = times > min(np.quantile(times, 1 - _LATEST_SHARE), times[times < times.max()].max())

    def if_fleeting(formula: Node, values: Values) -> Node | None:
        earlier = np.bincount(values.data[~is_late], minlength=values.data.max() + 1)
        return formula if np.mean(earlier[values.data[is_late]] == 0) > _MOST_NEW else None

    fleeting = set(pool.evaluator.map([e.formula for e in entries if e.is_category], if_fleeting))
    return [entry for entry in entries if entry.formula not in fleeting]


def steadiness(task: Task, entries: Sequence[Entry]) -> np.ndarray:
    """For each entry, how much its distribution in one period overlaps that in all: 1 if it never drifts."""
    if (times := task.labelled.times) is None:
        return np.ones(len(entries))
    cells = periods(times, _PERIODS) * 256

    def overlap(codes: np.ndarray) -> float:
        shares = np.bincount(cells + codes, minlength=_PERIODS * 256).reshape(_PERIODS, -1) / len(times)
        return np.minimum(shares, np.outer(shares.sum(axis=1), shares.sum(axis=0))).sum()

    return np.array([1.0 if _learns(entry.formula) else overlap(entry.codes) for entry in entries])


def _learns(formula: Node) -> bool:
    """Learned weights start at 0 and sharpen as labels come in, which is no drift of their subject."""
    return any(isinstance(node, Weights) for node in walk([formula]))

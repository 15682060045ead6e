"""Columns that give the target away."""

import numpy as np

from sqlfe.features.records import Remark
from sqlfe.formula.nodes import Column, Node, call
from sqlfe.formula.operator import Kind
from sqlfe.search.evaluator import Evaluator
from sqlfe.search.pool import Entry
from sqlfe.search.task import Task
from sqlfe.search.values import Values

# With fewer rows than this, a column can match the target by chance.
_MIN_ROWS = 20
_AGREEMENT = 0.995
_NEAR_PERFECT = 0.97


def copies_of_target(task: Task, evaluator: Evaluator) -> dict[tuple[str, str], Remark]:
    """The columns of the root and its lookups that are the target under another name, by table and name."""
    root = task.root()
    if len(task.y) < _MIN_ROWS:
        return {}
    columns: dict[Node, Column] = {
        call("Days", value) if value.kind is Kind.TIME else value: value
        for value in root.values
        if isinstance(value, Column)
    }

    def check(formula: Node, values: Values) -> Node | None:
        evaluator.remember(formula, values)
        return formula if _is_copy(values, task) else None

    found = set(evaluator.map(columns, check, until=task.clock.is_up))
    places = [(root.table_of(column), column.name) for formula, column in columns.items() if formula in found]
    reason = "left out as a copy or recoding of the target; pass it in `trust` if it is known in time"
    return {place: Remark(".".join(place), reason) for place in places}


def _is_copy(values: Values, task: Task) -> bool:
    if not task.classes:
        return not values.is_category and _same_order(values.data[:2_000], task.y[:2_000])
    missing = values.missing
    if missing.any() and _pairs_off(missing, task.y):
        return True
    few = len(np.unique(values.data[:200])) <= len(task.classes) + 1
    return few and _pairs_off(values.data, task.y)


def _pairs_off(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether each class has a value of its own, but for a few stray rows."""
    distinct, codes = np.unique(x, return_inverse=True)
    classes = y.max() + 1
    if len(distinct) > classes + 1:
        return False
    counts = np.bincount(y * len(distinct) + codes, minlength=classes * len(distinct)).reshape(classes, -1)
    counts = counts[counts.sum(axis=1) > 0]
    strays = len(y) - counts.max(axis=1).sum()
    outside_majority = len(y) - counts.sum(axis=1).max()
    is_distinct = len(set(counts.argmax(axis=1))) == len(counts)
    return bool(is_distinct and outside_majority >= 5 and strays <= 2 * (1 - _AGREEMENT) * outside_majority)


def _same_order(x: np.ndarray, y: np.ndarray) -> bool:
    known = ~np.isnan(x)
    if known.mean() < 0.5:
        return False
    ranks = [np.searchsorted(np.sort(part[known]), part[known]) for part in (x, y)]
    reverse = np.searchsorted(np.sort(-x[known]), -x[known])
    errors = min(np.abs(order - ranks[1]).mean() for order in (ranks[0], reverse))
    return bool(np.ptp(ranks[1]) and errors <= (1 - _AGREEMENT) * ranks[1].std())


def is_near_perfect(entry: Entry, task: Task) -> bool:
    """Whether this column alone leaves almost nothing about the target to explain."""
    if not entry.level:
        return False
    if task.classes:
        return entry.partition.data_cost <= (1 - _NEAR_PERFECT) * 3 * task.target.null_data_cost
    counts = entry.partition.counts.sum(axis=1)
    explained = counts @ (np.array(entry.part_means) - task.y.mean()) ** 2
    return bool(explained >= _NEAR_PERFECT * len(task.y) * task.y.var())

"""Numbers learned for each category on the training rows. None of them reads the target."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from sqlfe.formula.nodes import Learned
from sqlfe.formula.printing import notation
from sqlfe.search.candidates.parts import too_few
from sqlfe.search.stages.interactions.operands import Operand
from sqlfe.search.task.values import Values

STATISTICS = ("GroupMean", "GroupMedian", "GroupMin", "GroupMax", "GroupStdDev")
# Only the commonest categories are stored, and none that could name a few rows. The others
# are treated as unseen.
MAX_KEYS = 1_000


class Table(NamedTuple):
    """A learned formula, to be built on demand, and the number that it holds for each of its key's codes."""

    formula: Callable[[], Learned]
    by_code: np.ndarray


def ordinal(key: Operand) -> Operand:
    """Each category's place in sorted order, by value if all spell numbers. Missing and unseen get -1."""
    assert key.values.labels is not None
    labels = key.values.labels[1:]
    try:
        places = labels.cast("double").to_numpy().argsort(kind="stable").argsort()
    except ValueError:
        places = np.arange(len(labels))
    table = _table("Code", key, np.r_[-1.0, places], -1.0)
    return Operand(table.formula(), Values(table.by_code[key.values.data]))


def frequency(key: Operand) -> Table:
    """The share of training rows in each category."""
    return _table("Frequency", key, _counts(key) / len(key.values.data), 0.0)


def statistics(key: Operand, number: Operand, allowed: Collection[str]) -> list[Table]:
    """Statistics of `number` in each category. An unseen or empty one gets that of all training rows."""
    known = ~number.values.missing
    if not known.any():
        return []
    order = number.values.data[known].argsort()
    x, codes = number.values.data[known][order], key.values.data[known][order]
    overall = _summaries(x, np.array([0]))
    # NumPy sorts narrow integers by radix.
    grouped = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")
    sizes = np.bincount(codes, minlength=len(_counts(key)))
    found = np.tile(overall, len(sizes))
    found[:, sizes > 0] = _summaries(x[grouped], (sizes.cumsum() - sizes)[sizes > 0])
    of = notation(number.formula)
    return [
        _table(name.removeprefix("Group"), key, by_code, default, of)
        for name, by_code, default in zip(STATISTICS, found, overall[:, 0], strict=True)
        if name in allowed
    ]


def _summaries(x: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """STATISTICS x groups, for groups that begin at `starts` and are sorted within."""
    sizes = np.diff(starts, append=len(x))
    means = np.add.reduceat(x, starts) / sizes
    medians = (x[starts + (sizes - 1) // 2] + x[starts + sizes // 2]) / 2
    deviations = np.sqrt(np.add.reduceat((x - means.repeat(sizes)) ** 2, starts) / sizes)
    return np.array([means, medians, x[starts], x[starts + sizes - 1], deviations])


def _counts(key: Operand) -> np.ndarray:
    assert key.values.labels is not None
    return np.bincount(key.values.data, minlength=len(key.values.labels))


def _table(statistic: str, key: Operand, numbers: np.ndarray, default: float, of: str = "") -> Table:
    labels = key.values.labels
    assert labels is not None
    counts = _counts(key)[1:]
    common = np.argsort(-counts, kind="stable")[:MAX_KEYS]
    kept = 1 + np.sort(common[counts[common] > too_few(len(key.values.data))])
    by_code = np.full(len(numbers), default)
    by_code[0], by_code[kept] = numbers[0], numbers[kept]

    def formula() -> Learned:
        keys, values = tuple(labels.take(kept).to_pylist()), tuple(by_code[kept].tolist())
        keys, values = keys or ("",), values or (float(default),)
        return Learned(statistic, key.formula, keys, values, float(default), float(by_code[0]), of)

    return Table(formula, by_code)

"""The tests that a selection may name: quantile bins and frequent values, found without the target."""

import math
from itertools import pairwise, product

import numpy as np

from sqlfe.formula.nodes import Node, call
from sqlfe.scoring.binning import candidate_cuts
from sqlfe.search.task.values import Values

# What ten entities share names none of them.
FEW_ENTITIES = 9


def too_few(entities: int) -> int:
    """A word or value that only so many of the `entities` have could name them, so it stays out of SQL."""
    return min(FEW_ENTITIES, entities // 20)


class Parts:
    """The parts of one operand, from a sample of its values. `rounded` cuts give up evenness to be round."""

    def __init__(self, operand: Node, sample: Values, rounded: bool = False) -> None:
        self._rounded = rounded
        self._operand = operand
        self._labels = sample.labels
        self._rows = len(sample.data)
        self._values, self._counts = np.unique(sample.data, return_counts=True)
        if not sample.is_category and self._rows and np.isnan(self._values[-1]):
            self._values, self._counts = np.roll(self._values, 1), np.roll(self._counts, 1)
        self._by_exponent: list[list[Node]] = []

    def first_at(self, exponent: int) -> list[Node]:
        """The tests that 2^exponent parts offer, and no coarser division does."""
        while len(self._by_exponent) < exponent:
            coarser = {test for tests in self._by_exponent for test in tests}
            self._by_exponent.append([t for t in self._at(len(self._by_exponent) + 1) if t not in coarser])
        return self._by_exponent[exponent - 1]

    def _at(self, exponent: int) -> list[Node]:
        if len(self._values) < 2 or 2**exponent > self._rows / 4:
            return []
        if self._labels is None:
            cuts = candidate_cuts(self._values, self._counts, exponent)
            if self._rounded and (known := ~np.isnan(self._values)).sum() > 1:
                cuts = [cut for cut in cuts[:1] if math.isnan(cut)]
                cuts += round_quantiles(self._values[known], self._counts[known], 2**exponent)
            return intervals(self._operand, cuts)
        is_frequent = self._counts >= math.ceil(self._rows / 2**exponent)
        frequent = self._labels.take(self._values[is_frequent]).to_pylist()
        tests: list[Node] = [equals(self._operand, value) for value in frequent]
        named = [value for value in frequent if value is not None]
        if frequent and not is_frequent.all():
            tests.append(call("NotIn", self._operand, *named) if named else call("NotNull", self._operand))
        return tests


def round_quantiles(values: np.ndarray, counts: np.ndarray, parts: int) -> list[float]:
    """For each quantile, the roundest threshold that comes nearer to it than to the next."""
    passing = counts.cumsum()[:-1] / counts.sum()
    found: dict[int, float] = {}
    for share in np.arange(1, parts) / parts:
        off = np.abs(passing - share)
        near = np.flatnonzero(off <= max(0.4 / parts, off.min()))
        last = int(np.searchsorted(values, roundest(values[near[0]], values[near[-1] + 1]), "right")) - 1
        found[last] = roundest(values[last], values[last + 1])
    return sorted(found.values())


def roundest(low: float, high: float) -> float:
    """The number from `low` up to, but not including, `high` that a person would pick.

    >>> roundest(37.2, 61), roundest(3, 4), roundest(0.131, 0.148), roundest(-2, 7), roundest(-38, -31)
    (50.0, 3.0, 0.14, 0.0, -35.0)
    """
    start = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for place, step in product(range(start, max(start - 16, -300), -1), (5, 1)):
        below = math.floor(low / float(f"{step}e{place}"))
        for number in (float(f"{step * n}e{place}") for n in (below, below + 1)):
            if low <= number < high:
                return number
    return float(low)


def equals(operand: Node, value: float | str | None) -> Node:
    return call("IsNull", operand) if value is None else call("Equals", operand, value)


def intervals(operand: Node, cuts: list[float]) -> list[Node]:
    """A test for each interval between right-closed `cuts`. A leading NaN sets missing values apart."""
    if cuts and math.isnan(cuts[0]):
        return [call("IsNull", operand), *(intervals(operand, cuts[1:]) or [call("NotNull", operand)])]
    if not cuts:
        return []
    inner = (call("Between", operand, low, high) for low, high in pairwise(cuts))
    return [call("AtMost", operand, cuts[0]), *inner, call("Above", operand, cuts[-1])]

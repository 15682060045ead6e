"""Ways to divide related rows into bins, and the tests that runs of those bins amount to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from sqlfe.formula.nodes import Call, Choice, Column, Node, call, constant, walk
from sqlfe.formula.operator import Kind
from sqlfe.search.candidates.parts import equals, round_quantiles, roundest
from sqlfe.search.task.values import Values

# Only the commonest categories get a test. Learned weights cover the rest.
MAX_VALUES = 24
# Whole numbers with at most this many values are also tested one value at a time.
MAX_WHOLE_NUMBERS = 64
# Finer thresholds than these would not be round.
_QUANTILES = 8
# A CASE of up to this many arms is faster than to halve them.
_TRIED_IN_TURN = 8
# The stage is prepared several times, on samples that the profiler keeps.
_FOUND: "WeakKeyDictionary[Values, RowSplit | None]" = WeakKeyDictionary()


class BinStep(NamedTuple):
    """Adds a bin to a run of bins, or with `restart` begins one. The run so far passes `test`, if any."""

    bin: int
    restart: bool
    test: Node | None


@dataclass(frozen=True, eq=False)
class RowSplit:
    """A row's bin is that of the first of `arms` that it passes, or else the one after them."""

    arms: tuple[Node, ...]
    steps: tuple[BinStep, ...]
    is_time: bool = False

    @cached_property
    def bin(self) -> Node:
        """Thresholds are halved, so that a row meets few of them."""
        rising = sum(isinstance(arm, Call) and arm.op == "AtMost" for arm in self.arms)

        def among(start: int, end: int) -> Node:
            if min(end, rising) - start > _TRIED_IN_TURN:
                middle = (start + min(end, rising)) // 2
                return Choice((self.arms[middle],), (among(start, middle),), among(middle + 1, end))
            return Choice(self.arms[start:end], tuple(map(constant, range(start, end))), constant(end))

        return among(0, len(self.arms))

    @cached_property
    def tests(self) -> frozenset[Node]:
        return frozenset(step.test for step in self.steps if step.test)

    @cached_property
    def single_tests(self) -> list[Node]:
        """The tests that stand for one bin each."""
        return [step.test for step in self.steps if step.restart and step.test]

    @cached_property
    def hops(self) -> int:
        """How far the tested value lies from the row: a lookup or a part of a time counts as one step."""
        nodes = list(walk(self.arms[:1])) if not self.is_time else []
        lookups = max((len(node.via) for node in nodes if isinstance(node, Column)), default=0)
        return lookups + any(node.kind is Kind.TIME for node in nodes)

    def bins_of(self, position: int) -> list[int]:
        start = max(earlier for earlier in range(position + 1) if self.steps[earlier].restart)
        return [step.bin for step in self.steps[start : position + 1]]


def choices(tests: Sequence[Node]) -> RowSplit:
    """For tests that no row passes twice."""
    return RowSplit(tuple(tests), tuple(BinStep(position, True, test) for position, test in enumerate(tests)))


def ladder(tests: Sequence[Node]) -> RowSplit:
    """For windows in time, each of which takes in the one before."""
    steps = tuple(BinStep(position, not position, test) for position, test in enumerate(tests))
    return RowSplit(tuple(tests), steps, is_time=True)


def by_values(operand: Node, sample: Values) -> RowSplit | None:
    """Frequent categories, or thresholds on a number from both sides. None if the sample does not vary."""
    if sample not in _FOUND:
        _FOUND[sample] = _by_values(operand, sample)
    return _FOUND[sample]


def _by_values(operand: Node, sample: Values) -> RowSplit | None:
    if sample.labels is not None:
        return _by_categories(operand, sample.data, sample.labels)
    values, counts = np.unique(sample.data[~sample.missing], return_counts=True)
    nulls = [call("IsNull", operand)] if 0 < counts.sum() < len(sample.data) else []
    if len(values) < 2:
        return choices(nulls) if nulls else None
    is_whole = len(values) <= MAX_WHOLE_NUMBERS and not np.any(values % 1)
    if len(values) <= _QUANTILES:
        thresholds = [roundest(low, high) for low, high in pairwise(values)]
    else:
        thresholds = round_quantiles(values, counts, _QUANTILES)
    cuts = [roundest(low, high) for low, high in pairwise(values)] if is_whole else thresholds
    below = {n: call("AtMost", operand, cut) for n, cut in enumerate(cuts)}
    above = {n + 1: call("Above", operand, cut) for n, cut in enumerate(cuts)}
    last = len(cuts)
    steps = [BinStep(n, n == 0, below[n] if cuts[n] in thresholds else None) for n in range(last)]
    steps += [
        BinStep(n, n == last, above[n] if cuts[n - 1] in thresholds else None) for n in range(last, 0, -1)
    ]
    if is_whole:
        steps += [BinStep(n, True, equals(operand, values[n])) for n in range(1, last)]
    return RowSplit(
        (*below.values(), above[last]), (*steps, *(BinStep(last + 1, True, test) for test in nulls))
    )


def _by_categories(operand: Node, codes: np.ndarray, labels: pa.Array) -> RowSplit | None:
    counts = np.bincount(codes, minlength=1)
    common = np.argsort(-counts, kind="stable")[:MAX_VALUES]
    named = labels.take(common[(counts[common] > 0) & (counts[common] < len(codes))]).to_pylist()
    return choices([equals(operand, value) for value in named]) if named else None

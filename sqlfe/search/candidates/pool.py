"""The candidates so far, each scored by MODL."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap

import numpy as np
import pyarrow as pa

from sqlfe.features.records import Spread, Term
from sqlfe.formula.nodes import Aggregate, Call, Constant, Node, walk
from sqlfe.formula.printing import notation
from sqlfe.scoring.modl import Partition, partition_categories, partition_numbers
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.candidates.parts import too_few
from sqlfe.search.task.task import Task
from sqlfe.search.task.values import Values

NATIVE = "native"
GIVEN = "given"
# These stay whatever they score: the root's own columns, and the features that a search starts from.
FIXED = (NATIVE, GIVEN)
# Up to this many cells in one go, every formula gets the thorough optimiser. A numerical target's grid
# costs so many times as much.
_THOROUGH_CELLS, _GRID_COST = 200_000, 40
# More columns than this would only push each other out of the cache.
_REMEMBERED = 2_000
_CANCELLING = ("Slope", "StdDev")
_TESTS_FOR_VALUES = ("Equals", "In", "NotIn")


@dataclass(frozen=True, eq=False)
class Entry:
    """A scored formula. `codes` are its binned values, and `labels` name its partition's categories.

    A `vouched` entry was shown by its stage to help the user's model. One that `adds` was chosen for what
    it tells beside the others, and the judge's model reads it.
    """

    formula: Node
    stage: str
    price: float
    partition: Partition
    codes: np.ndarray
    labels: pa.Array | None
    part_means: tuple[float, ...]
    digest: tuple[int, int]
    vouched: bool = False
    spread: Spread | None = None
    term: Term | None = None
    adds: bool = False

    @property
    def level(self) -> float:
        return self.partition.level

    @property
    def is_category(self) -> bool:
        return self.labels is not None


@dataclass(frozen=True, eq=False)
class Pool:
    """`entries` hold the root's own columns, informative or not, and the candidates of earlier stages."""

    task: Task
    evaluator: Evaluator
    entries: Mapping[Node, Entry] = field(default_factory=dict)

    @property
    def native(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage == NATIVE]

    @property
    def given(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage == GIVEN]

    @property
    def built(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage not in FIXED]

    def plus(self, entries: Iterable[Entry]) -> "Pool":
        """A pool with `entries` too. Of formulas with the same values, the first stays."""
        kept = dict(self.entries)
        digests = {entry.digest for entry in kept.values()}
        for entry in entries:
            if entry.formula in kept or entry.digest not in digests or entry.stage in FIXED:
                kept[entry.formula] = entry
                digests.add(entry.digest)
        return replace(self, entries=kept)

    def scored(
        self,
        prices: Mapping[Node, float],
        stage: str,
        *,
        informative_only: bool = True,
        vouched: bool = False,
        on_scored: Callable[[], None] = lambda: None,
        on_refused: Callable[[Node, Values], None] = lambda formula, values: None,
    ) -> list[Entry]:
        """Compute and score formulas until time is up. Those that the pool has are returned as they are.

        Constants are left out, and so is a formula with the values of an earlier or cheaper one.
        """
        new = [formula for formula in prices if formula not in self.entries]
        cells = len(new) * len(self.task.y) * (1 if self.task.classes else _GRID_COST)
        quick = stage not in FIXED and cells > _THOROUGH_CELLS
        are_few = len(new) <= _REMEMBERED

        def judged(formula: Node, values: Values) -> Entry | None:
            if isinstance(formula, Aggregate) and formula.op in _CANCELLING:
                values = values.without_dust()
            if stage not in FIXED and self._names_a_few(formula, values):
                return None
            partition = self.partition(values, prices[formula], quick=quick)
            pays = partition.saving > self.task.saved_by_noise
            if not pays and (informative_only or _is_constant(values)):
                on_refused(formula, values)
                return None
            if are_few:
                self.evaluator.remember(formula, values)
            return self._entry(formula, stage, prices[formula], partition, values, vouched)

        scored = []
        # What was scored counts even if time runs out in the middle of a query.
        with self.task.deadline.interruptible():
            # What the user wrote is computed whatever it costs.
            written = self.evaluator.values(new).items() if stage == GIVEN else None
            results = (
                starmap(judged, written)
                if written
                else self.evaluator.map(new, judged, until=self.task.deadline.is_up)
            )
            for entry in results:
                scored += [entry] if entry else []
                on_scored()
        rank = {formula: position for position, formula in enumerate(new)}
        scored.sort(key=lambda entry: (0 if vouched else entry.price, rank[entry.formula]))
        entries = self.plus(scored).entries
        return [entries[formula] for formula in prices if formula in entries]

    def partition(self, values: Values, price: float, *, quick: bool = False) -> Partition:
        optimise = partition_categories if values.is_category else partition_numbers
        return optimise(values.data, self.task.target, price, quick=quick)

    def _names_a_few(self, formula: Node, values: Values) -> bool:
        """Whether it tests for a text, and so few entities stand out by it that the text could name them."""
        tests = (node for node in walk([formula]) if isinstance(node, Call) and node.op in _TESTS_FOR_VALUES)
        if not any(
            isinstance(test.args[1], Constant) and isinstance(test.args[1].value, str) for test in tests
        ):
            return False
        codes, groups = values.binned(), self.task.labelled.groups
        unusual = np.count_nonzero(np.bincount(groups[codes != np.bincount(codes).argmax()]))
        return bool(unusual <= too_few(int(np.count_nonzero(np.bincount(groups)))))

    def _entry(
        self, formula: Node, stage: str, price: float, partition: Partition, values: Values, vouched: bool
    ) -> Entry:
        means: tuple[float, ...] = ()
        if not self.task.classes:
            parts = partition.parts_of(values.data)
            means = tuple((np.bincount(parts, self.task.y) / np.bincount(parts).clip(1)).tolist())
        raw = np.ascontiguousarray(values.data).data
        digest = zlib.crc32(raw), zlib.adler32(raw[: 1 << 12])
        codes, spread = values.binned(), values.spread()
        return Entry(formula, stage, price, partition, codes, values.labels, means, digest, vouched, spread)


def best_first(entries: Iterable[Entry]) -> list[Entry]:
    """By level; of two equals, the simpler."""
    return sorted(entries, key=lambda entry: (-round(entry.level, 10), entry.price, notation(entry.formula)))


def _is_constant(values: Values) -> bool:
    return bool(values.missing.all() or (values.data == values.data[0]).all())

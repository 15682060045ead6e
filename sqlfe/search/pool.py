"""The formulas admitted so far, each judged by MODL."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from sqlfe.features.records import Pair, Spread, Term
from sqlfe.formula.nodes import Node
from sqlfe.formula.wording import notation
from sqlfe.scoring.modl import Partition, partition_categories, partition_numbers
from sqlfe.search.evaluator import Evaluator
from sqlfe.search.task import Task
from sqlfe.search.values import Values

NATIVE = "native"
# Up to this many cells in one go, every formula gets the thorough optimiser.
_THOROUGH_CELLS = 2_000_000
_REMEMBERED = 2_000


@dataclass(frozen=True, eq=False)
class Entry:
    """A scored formula. `codes` are its binned values, and `labels` name its partition's categories.

    A `vouched` entry was shown to help the user's model, and outlasts the final selection.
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

    @property
    def level(self) -> float:
        return self.partition.level

    @property
    def is_category(self) -> bool:
        return self.labels is not None


@runtime_checkable
class Stage(Protocol):
    """Proposes formulas, and admits the good ones to the pool."""

    def run(self, pool: "Pool") -> None: ...


@runtime_checkable
class Preparing(Protocol):
    """A stage that can store its related rows before any stage runs, so that all share one join."""

    def prepare(self, pool: "Pool") -> object: ...


class Pool:
    """`entries` hold the root's own columns, informative or not, and every admitted formula."""

    def __init__(self, task: Task, evaluator: Evaluator) -> None:
        self.task = task
        self.evaluator = evaluator
        self.entries: dict[Node, Entry] = {}
        self.judged_by: dict[Node, None] = {}
        self.candidates = 0
        self.interactions: list[Pair] = []
        self._by_digest: dict[tuple[int, int], Entry] = {}

    @property
    def native(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage == NATIVE]

    @property
    def built(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.stage != NATIVE]

    def admit(
        self,
        prices: Mapping[Node, float],
        stage: str,
        *,
        informative_only: bool = True,
        vouched: bool = False,
        on_scored: Callable[[], None] = lambda: None,
        on_refused: Callable[[Node, Values], None] = lambda formula, values: None,
    ) -> list[Entry]:
        """Compute and score formulas until time is up. Returns those that are in the pool afterwards.

        Constants are left out. Of formulas with the same values, the first or cheapest stays.
        """
        new = [formula for formula in prices if formula not in self.entries]
        quick = stage != NATIVE and len(new) * len(self.task.y) > _THOROUGH_CELLS / (
            1 if self.task.classes else 40
        )

        # Thousands of columns would only push each other out of the cache.
        are_few = len(new) <= _REMEMBERED

        def judged(formula: Node, values: Values) -> Entry | None:
            partition = self.partition(values, prices[formula], quick=quick)
            pays = partition.saving > self.task.saved_by_noise
            if not pays and (informative_only or _is_constant(values)):
                on_refused(formula, values)
                return None
            if are_few:
                self.evaluator.remember(formula, values)
            return self._entry(formula, stage, prices[formula], partition, values, vouched)

        scored = []
        try:
            for entry in self.evaluator.map(new, judged, until=self.task.clock.is_up):
                self.candidates += 1
                scored += [entry] if entry else []
                on_scored()
        finally:
            # What was scored counts even if time runs out in the middle of a query.
            rank = {formula: position for position, formula in enumerate(new)}
            for entry in sorted(
                scored, key=lambda entry: (0 if vouched else entry.price, rank[entry.formula])
            ):
                if self._by_digest.setdefault(entry.digest, entry) is entry or stage == NATIVE:
                    self.entries[entry.formula] = entry
        return [self.entries[formula] for formula in prices if formula in self.entries]

    def partition(self, values: Values, price: float, *, quick: bool = False) -> Partition:
        optimise = partition_categories if values.is_category else partition_numbers
        return optimise(values.data, self.task.target, price, quick=quick)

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

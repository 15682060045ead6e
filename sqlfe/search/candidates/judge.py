"""The judge: a small model like the user's, fitted on some folds and tried on the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlfe.scoring import linear
from sqlfe.scoring.boosting import Fit, cross_fit
from sqlfe.scoring.coarse import lumped, periods, tamed
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.grouping import levels, stretches
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.candidates.redundancy import without_near_copies
from sqlfe.search.task.entity import are_many
from sqlfe.search.task.evidence import discounted
from sqlfe.search.task.task import FOLDS

# With fewer rows than this, folds are too small to fit anything.
MIN_ROWS = 20
_BEST_ALONE = 40
_NATIVE = 40
# The final selection looks at this many rows, and beyond them only at those outside a dominant class.
_SELECTION_ROWS = 16_000
_DOMINANT_SHARE = 0.8
# Up to this many rows, more folds are cheap and make a steadier curve.
_FEW_ROWS = 3_500
_PERIODS = 12
_FEWEST_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Judge:
    """Looks at these `rows` of the task, each of which has one of the `folds`. The rest shapes its trees."""

    pool: Pool
    rows: np.ndarray
    folds: np.ndarray
    trees: int = 15
    leaves: int = 8
    column_share: float = 0.3
    offsets: np.ndarray | None = None

    @classmethod
    def of_selection(cls, pool: Pool) -> "Judge":
        """Its folds part the entities, so that to recognise one earns nothing, or else they part time.

        It is told the level of each period, so that to tell one from another earns nothing either.
        """
        task = pool.task
        is_seen = np.arange(len(task.y)) < _SELECTION_ROWS
        if task.classes and (counts := np.bincount(task.y)).max() > _DOMINANT_SHARE * len(task.y):
            is_seen |= task.y != counts.argmax()
        labelled = task.labelled.take(rows := np.flatnonzero(is_seen))
        groups = np.unique(labelled.groups, return_inverse=True)[1]
        if labelled.times is not None and (
            labelled.entities is None or not are_many(groups.max() + 1, len(rows))
        ):
            runs = np.unique(periods(labelled.times, _PERIODS), return_inverse=True)[1]
            groups = runs if runs.max() >= _PERIODS // 2 else groups
        groups = groups if groups.any() else np.arange(len(rows))
        offsets = None
        if labelled.times is not None and np.ptp(labelled.times):
            offsets = levels(*_simplified(labelled.y, bool(task.classes)), stretches(labelled.times))
        return cls(pool, rows, groups % (FOLDS if len(rows) < _FEW_ROWS else 2), 20, 6, 0.5, offsets)

    def fit(self, entries: Sequence[Entry]) -> Fit:
        task, weights = self.pool.task, self.pool.task.labelled.weights
        if entries and task.model != "linear":
            return cross_fit(
                [entry.codes[self.rows] for entry in entries],
                [entry.is_category for entry in entries],
                task.y[self.rows],
                len(task.classes),
                self.folds,
                trees=self.trees,
                leaves=self.leaves,
                # Trees that could miss the one column that matters would make any other look like a help.
                column_share=max(self.column_share, min(1, _FEWEST_COLUMNS / len(entries))),
                seed=task.seed,
                weights=None if weights is None else weights[self.rows],
                offsets=self.offsets,
            )
        y, classes = _simplified(task.y[self.rows], bool(task.classes))
        columns = self.pool.evaluator.values(entry.formula for entry in entries).values()
        known = [] if self.offsets is None else list(self.offsets.T)
        data = [*known, *(values.data[self.rows] for values in columns)]
        is_category = [False] * len(known) + [values.is_category for values in columns]
        return Fit.of(y, linear.out_of_fold(data, is_category, y, classes, self.folds), np.empty((0, 0)))


def _simplified(y: np.ndarray, has_classes: bool) -> tuple[np.ndarray, int]:
    return lumped(y) if has_classes else (tamed(y), 0)


def judged_entries(pool: Pool) -> list[Entry]:
    """The root's columns, the formulas that are best alone, and those already chosen for what they add."""
    built = best_first(entry for entry in pool.built if not entry.adds)
    alone = without_near_copies(built[: 10 * _BEST_ALONE], 0.9)[:_BEST_ALONE]
    return [*best_first(pool.native)[:_NATIVE], *pool.given, *alone, *(e for e in pool.built if e.adds)]


def residuals_of(pool: Pool) -> Residuals:
    """Out-of-fold residuals of a model on the judged entries."""
    task, entries = pool.task, judged_entries(pool)
    if not entries or len(task.y) < MIN_ROWS:
        return task.prior_residuals
    judge = Judge(pool, np.arange(len(task.y)), task.folds if task.model == "linear" else task.boosting_folds)
    return discounted(task.labelled, judge.fit(entries).residuals).residuals

"""The judge: a small model like the user's, fitted on some folds and tried on the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.metrics import get_scorer

from sqlfe.formula.nodes import Node
from sqlfe.scoring import linear
from sqlfe.scoring.boosting import Fit, cross_fit
from sqlfe.scoring.coarse import simplified
from sqlfe.scoring.gain import Residuals
from sqlfe.scoring.grouping import levels, stretches
from sqlfe.search.candidates.pool import Entry, Pool, best_first
from sqlfe.search.task import models
from sqlfe.search.task.evidence import discounted
from sqlfe.search.task.task import FOLDS
from sqlfe.search.task.values import Values

# With fewer rows than this, folds are too small to fit anything.
MIN_ROWS = 20
# While stages run, the model reads so many of the root's columns, and of the formulas that are best alone.
_JUDGED = 40
# The final selection looks at this many rows, and beyond them at those outside a class of this share:
# a rare class has few enough.
_SELECTION_ROWS, _DOMINANT_SHARE = 16_000, 0.8
# From this many rows, two folds are enough. With fewer, the selection would too often stop short.
_MANY_ROWS = 3_500
# Trees that could miss the one column that matters would make any other look like a help.
_FEWEST_COLUMNS = 4


class Judged(Protocol):
    """A formula, with its binned values on all of the task's rows."""

    @property
    def formula(self) -> Node: ...
    @property
    def codes(self) -> np.ndarray: ...
    @property
    def is_category(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Judge:
    """Looks at these `rows` of the task, each of which has one of the `folds`. The rest shapes its trees."""

    pool: Pool
    rows: np.ndarray
    folds: np.ndarray
    trees: int = 20
    leaves: int = 6
    offsets: np.ndarray | None = None

    @classmethod
    def of_first(cls, pool: Pool, rows: int, **shape: Any) -> "Judge":
        return cls(pool, np.arange(rows), _fewer(pool.task.folds[:rows]), **shape)

    @classmethod
    def of_selection(cls, pool: Pool) -> "Judge":
        """Its folds part the entities, so that to recognise one earns nothing.

        It is told the level of each period, so that to tell one from another earns nothing either.
        """
        task = pool.task
        is_seen = np.arange(len(task.y)) < _SELECTION_ROWS
        if task.classes and (counts := np.bincount(task.y)).max() > _DOMINANT_SHARE * len(task.y):
            is_seen |= task.y != counts.argmax()
        labelled = task.labelled.take(rows := np.flatnonzero(is_seen))
        groups = np.unique(labelled.groups, return_inverse=True)[1]
        offsets = None
        if labelled.times is not None and np.ptp(labelled.times):
            offsets = levels(*simplified(labelled.y, bool(labelled.classes)), stretches(labelled.times))
        return cls(pool, rows, _fewer((groups if groups.any() else rows) % FOLDS), offsets=offsets)

    def fit(self, entries: Sequence[Judged]) -> Fit:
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
                column_share=max(0.5, min(1, _FEWEST_COLUMNS / len(entries))),
                seed=task.seed,
                weights=None if weights is None else weights[self.rows],
                offsets=self.offsets,
            )
        y, classes = simplified(task.y[self.rows], bool(task.classes))
        columns = self.pool.evaluator.values(entry.formula for entry in entries).values()
        known = [] if self.offsets is None else list(self.offsets.T)
        data = [*known, *(values.data[self.rows] for values in columns)]
        is_category = [False] * len(known) + [values.is_category for values in columns]
        return Fit.of(y, linear.out_of_fold(data, is_category, y, classes, self.folds), np.empty((0, 0)))

    def score(self, columns: Sequence[Values], metric: Any) -> float:
        """The mean score over folds of the user's own estimator, on `columns` that hold just these rows."""
        task, scores = self.pool.task, []
        scorer = get_scorer(metric or ("accuracy" if task.classes else "r2"))
        x, y, is_category = models.matrix(columns), task.y[self.rows], [c.is_category for c in columns]
        for fold in np.unique(self.folds):
            held = self.folds == fold
            if not held.all() and np.ptp(y[~held]):
                model = models.fitted(
                    task.model, x[~held], is_category, y[~held], bool(task.classes), task.seed
                )
                scores.append(scorer(model, x[held], y[held]))
        return float(np.nan_to_num(np.mean(scores), nan=-np.inf)) if scores else -np.inf


def _fewer(folds: np.ndarray) -> np.ndarray:
    return folds % 2 if len(folds) >= _MANY_ROWS else folds


def judged_entries(pool: Pool) -> list[Entry]:
    """The root's columns, the formulas that are best alone, and those already chosen for what they add."""
    built = best_first(entry for entry in pool.built if not entry.adds)
    return [
        *best_first(pool.native)[:_JUDGED],
        *pool.given,
        *built[:_JUDGED],
        *(e for e in pool.built if e.adds),
    ]


def residuals_of(pool: Pool) -> Residuals:
    """Out-of-fold residuals of a model on the judged entries."""
    task, entries = pool.task, judged_entries(pool)
    if not entries or len(task.y) < MIN_ROWS:
        return task.prior_residuals
    judge = Judge.of_first(pool, len(task.y))
    return discounted(task.labelled, judge.fit(entries).residuals).residuals

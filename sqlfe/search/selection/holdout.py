"""Scoring sets of formulas on rows that their model never saw."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sqlfe.features.records import Holdout
from sqlfe.formula.nodes import Node
from sqlfe.scoring import metrics
from sqlfe.scoring.coarse import compressed, periods, unit_for
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.task import models
from sqlfe.search.task.labels import Labelled
from sqlfe.search.task.splitting import HoldoutSplit, split
from sqlfe.search.task.task import FOLDS
from sqlfe.search.task.values import Values

Interval = tuple[float, float]

# So many rows put a score within about half a percent.
MAX_ROWS = 30_000
# Each period is left out in turn, and must hold enough rows to move the score.
_PERIODS = 8
# The later digits of a score depend on the order of its sums.
_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Scores:
    """What each of several models `predicted` for the `held` rows, which were told apart by `split`."""

    metric: str
    split: str
    gap: float
    held: Labelled
    predicted: Sequence[np.ndarray]

    @property
    def rows(self) -> int:
        return len(self.held)

    def score(self, model: int) -> float:
        return round(self._scorer(model)(self.held.row_weights), _DIGITS)

    def interval(self, model: int) -> Interval | None:
        """With 95% confidence, over other entities and other periods."""
        return self._around(self._scorer(model), *metrics.BOUNDS[self.metric])

    def difference(self, model: int, other: int) -> tuple[float, Interval | None]:
        """The first model's score less the other's, with its interval."""
        first, second = self._scorer(model), self._scorer(other)
        interval = self._around(lambda weights: first(weights) - second(weights), -np.inf, np.inf)
        return round(self.score(model) - self.score(other), _DIGITS), interval

    def holdout(self, without: int = 0, with_features: int = 1, dated_only: int | None = None) -> Holdout:
        return Holdout(
            *(self.metric, self.split, self.rows, self.score(without), self.score(with_features)),
            interval=self.interval(with_features),
            dated_only=None if dated_only is None else self.score(dated_only),
            gap=round(self.gap, _DIGITS),
        )

    def _scorer(self, model: int) -> metrics.Score:
        y, predicted = self.held.y, self.predicted[model]
        unit = unit_for(np.abs(y).max()) if self.metric == "r2" else 1
        return metrics.scorer(self.metric, y / unit, predicted / unit)

    def _around(self, score: metrics.Score, least: float, most: float) -> Interval | None:
        held = self.held
        groupings = [held.groups, *([] if held.times is None else [periods(held.times, _PERIODS)])]
        if (margin := metrics.margin(score, held.row_weights, groupings)) is None:
            return None
        middle = score(held.row_weights)
        return round(max(middle - margin, least), _DIGITS), round(min(middle + margin, most), _DIGITS)


def validated(
    labelled: Labelled,
    column_sets: Sequence[Sequence[Node]],
    *,
    held: Labelled | None = None,
) -> Scores | None:
    """Scores of boosted trees on each set of formulas. None if the rows are too few or too alike to tell.

    The models learn from `labelled` and are scored on `held`. Without `held`, they are scored on the
    latest rows of `labelled` or, if its cutoffs do not allow that, on each fold of its entities in turn.
    """
    parts = (
        split(labelled, 1 / FOLDS) if held is None else HoldoutSplit(labelled, held, _rule(labelled, held))
    )
    if parts.held is None:
        return None
    formulas = list(dict.fromkeys(formula for columns in column_sets for formula in columns))
    if held is not None or parts.rule == "time":
        parts = parts._replace(learning=parts.learning.take(slice(MAX_ROWS)))
        return held_out(
            parts, Evaluator(parts.learning.examples).values(formulas), column_sets, "trees", seed=0
        )
    labelled = labelled.take(slice(MAX_ROWS))
    values, folds = Evaluator(labelled.examples).values(formulas), labelled.groups % FOLDS
    metric = metrics.metric_of(labelled.y, len(labelled.classes))
    predicted = np.empty((len(column_sets), len(labelled)))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        learned, unseen = ({f: column.take(part) for f, column in values.items()} for part in rows)
        predicted[:, rows[1]] = _predicted(
            labelled.take(rows[0]), learned, unseen, len(rows[1]), column_sets, metric, "trees", seed=0
        )
    # A model without columns knows only its folds' mean, which is lowest where the held rows' is highest.
    predicted[[not columns for columns in column_sets]] = models.constant(labelled, metric)
    return Scores(metric, parts.rule, 0.0, labelled, list(predicted))


def held_out(
    parts: HoldoutSplit,
    learned: Mapping[Node, Values],
    column_sets: Sequence[Sequence[Node]],
    model: object,
    seed: int,
) -> Scores | None:
    """`learned` holds the formulas' values on the learning rows. None if the held rows have one target."""
    learning, held = parts.learning, parts.held and parts.held.take(slice(MAX_ROWS))
    if not held or not np.ptp(held.y):
        return None
    unseen = {
        f: column.coded_as(learned[f]) for f, column in Evaluator(held.examples).values(learned).items()
    }
    metric = metrics.metric_of(learning.y, len(learning.classes))
    predicted = _predicted(learning, learned, unseen, len(held), column_sets, metric, model, seed)
    return Scores(metric, parts.rule, parts.gap, held, predicted)


def _rule(learning: Labelled, held: Labelled) -> str:
    if learning.times is not None and held.times is not None and learning.times.max() < held.times.min():
        return "time"
    return "given"


def _predicted(
    learning: Labelled,
    learned: Mapping[Node, Values],
    unseen: Mapping[Node, Values],
    rows: int,
    column_sets: Sequence[Sequence[Node]],
    metric: str,
    model: object,
    seed: int,
) -> list[np.ndarray]:
    """For each set, what `metrics.scorer` takes for the `rows` that are `unseen`."""
    y, has_classes = compressed(learning.y) if metric == "gini" else learning.y, bool(learning.classes)
    unit = 1 if has_classes else unit_for(np.abs(y).max())

    def predicted(columns: tuple[Node, ...]) -> np.ndarray:
        if not columns or not np.ptp(y):
            return np.full(rows, models.constant(learning, metric))
        x, x_unseen = (models.matrix([values[f] for f in columns]) for values in (learned, unseen))
        is_category = [learned[formula].is_category for formula in columns]
        target = y if has_classes else y / unit
        fitted = models.fitted(model, x, is_category, target, has_classes, seed, learning.weights)
        return models.leaning(fitted, x_unseen) if metric == "auc" else fitted.predict(x_unseen) * unit

    distinct = sorted(dict.fromkeys(map(tuple, column_sets)), key=len, reverse=True)
    with warnings.catch_warnings(action="ignore"):
        found = dict(zip(distinct, learning.examples.wh.engine.map(predicted, distinct), strict=True))
    return [found[tuple(columns)] for columns in column_sets]

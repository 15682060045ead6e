"""Scoring the chosen features on rows that the search never saw."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from sqlfe.features.records import Holdout
from sqlfe.scoring.coarse import unit_for
from sqlfe.search.evaluator import Evaluator
from sqlfe.search.labels import Labelled
from sqlfe.search.models import fitted, matrix
from sqlfe.search.pool import Entry, Pool, best_first

_CURVE = (1, 3, 10, 30)
_MAX_NATIVE = 200
_MAX_ROWS = 30_000
# A cautious pace for fitting, by which a time budget bounds the rows.
_CELLS_PER_SECOND = 1_000_000


def held_out_scores(pool: Pool, chosen: Sequence[Entry], held: Labelled, split: str) -> Holdout | None:
    """None if time is up, or if the held-out rows all have one target and so cannot tell models apart."""
    task, native = pool.task, best_first(pool.native)[:_MAX_NATIVE]
    entries = [*native, *chosen]
    fits = max(len(entries), 10) * (len(task.classes) if len(task.classes) > 2 else 1)
    rows = int(min(_MAX_ROWS, (task.clock.left() + 0.3) * _CELLS_PER_SECOND / fits))
    if rows < min(len(task.y), 200) or not np.ptp((held := held.take(slice(_MAX_ROWS))).y):
        return None
    formulas = [entry.formula for entry in entries]
    learned = pool.evaluator.values(formulas)
    unseen = Evaluator(held.examples).values(formulas)
    x, y = matrix([values.take(slice(rows)) for values in learned.values()]), task.y[:rows]
    x_held = matrix([unseen[formula].coded_as(learned[formula]) for formula in formulas])
    metric, y_held = metric_of(task.classes), held.y
    if not task.classes:
        unit = unit_for(np.abs(y).max())
        y, y_held = y / unit, y_held / unit

    def score(features: int) -> float:
        width = len(native) + features
        if not width or not np.ptp(y):
            constant = (DummyClassifier if task.classes else DummyRegressor)().fit(y[:, None], y)
            return _measured(metric, constant, y_held[:, None], y_held)
        is_category = [entry.is_category for entry in entries[:width]]
        model = fitted(task.model, x[:, :width], is_category, y, bool(task.classes), task.seed)
        return _measured(metric, model, x_held[:, :width], y_held)

    sizes = sorted(
        {0, len(chosen), *(size for size in _CURVE if size < len(chosen) and not task.clock.stopped_early)},
        reverse=True,
    )
    with warnings.catch_warnings(action="ignore"):
        scores = dict(zip(sizes, pool.evaluator.engine.map(score, sizes), strict=True))
    return Holdout(metric, split, len(held), scores[0], scores[len(chosen)], tuple(sorted(scores.items())))


def metric_of(classes: Sequence[str]) -> str:
    return {0: "r2", 2: "auc"}.get(len(classes), "accuracy")


def _measured(metric: str, model: object, x: np.ndarray, y: np.ndarray) -> float:
    return round(float(metrics.get_scorer({"auc": "roc_auc"}.get(metric, metric))(model, x, y)), 6)

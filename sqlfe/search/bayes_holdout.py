"""Scoring a predictor, through its own SQL, on rows that the search never saw."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn import metrics

from sqlfe.features.predictions import Predictions
from sqlfe.features.records import Curve, Holdout
from sqlfe.search import results
from sqlfe.search.evaluator import Evaluator
from sqlfe.search.holdout import metric_of
from sqlfe.search.labels import Labelled

if TYPE_CHECKING:
    from sqlfe.search.bayes import Weighing

_POINTS = 20
_MAX_CURVES = 6


def held_out_predictions(
    weighing: "Weighing", plain: "Weighing", held: Labelled, split: str
) -> tuple[Holdout, tuple[Curve, ...]]:
    """`plain` is the predictor that has only the root's own columns."""
    evaluator, context, metric = Evaluator(held.examples), held.examples.context, metric_of(held.classes)

    def predicted(by: "Weighing") -> np.ndarray:
        """A column for each class's probability, or a single one of numbers."""
        predictions = Predictions(context, results.described(by.entries, context), by.model, held.classes)
        formulas = predictions.probabilities or [predictions.prediction]
        return np.column_stack([values.data for values in evaluator.values(formulas).values()])

    full = predicted(weighing)
    without, with_features = (_measured(metric, held.y, p) for p in (predicted(plain), full))
    holdout = Holdout(metric, split, len(held), without, with_features)
    if not held.classes:
        return holdout, (_calibration(held.y, full[:, 0]),)
    sizes = np.bincount(held.y)
    shown = [1] if len(held.classes) == 2 else np.argsort(-sizes, kind="stable")[:_MAX_CURVES].tolist()
    return holdout, tuple(_gain(held.classes[j], held.y == j, full[:, j]) for j in shown if sizes[j])


def _measured(metric: str, y: np.ndarray, predicted: np.ndarray) -> float:
    if metric == "accuracy":
        return round(float(np.mean(predicted.argmax(axis=1) == y)), 6)
    measure = metrics.roc_auc_score if metric == "auc" else metrics.r2_score
    return round(float(measure(y, predicted[:, -1])), 6)


def _gain(label: str, is_member: np.ndarray, probability: np.ndarray) -> Curve:
    # Tied rows have no order, so the curve runs straight through them.
    groups = np.unique(-probability, return_inverse=True)[1]
    taken, found = (np.cumsum([0, *np.bincount(groups, weights)]) for weights in (None, is_member))
    shares = np.linspace(0, 1, _POINTS + 1)
    gains = np.interp(shares, taken / taken[-1], found / found[-1])
    points = tuple(zip(shares.round(6).tolist(), gains.round(6).tolist(), strict=True))
    return Curve(
        f"Cumulative gain for {label}", "share of rows, likeliest first", f"share of {label} found", points
    )


def _calibration(y: np.ndarray, predicted: np.ndarray) -> Curve:
    bands = np.searchsorted(np.sort(predicted), predicted) * _POINTS // len(y)
    means = ((predicted[bands == band].mean(), y[bands == band].mean()) for band in np.unique(bands))
    points = tuple((float(f"{guess:.6g}"), float(f"{truth:.6g}")) for guess, truth in means)
    return Curve("Actual against predicted", "mean prediction", "mean target", points)

"""Scoring a predictor, through its own SQL, on rows that the search never saw."""

from collections.abc import Sequence

import numpy as np

from sqlfe.features.predictions import Predictions
from sqlfe.features.records import Curve, Holdout
from sqlfe.scoring.metrics import metric_of
from sqlfe.search import results
from sqlfe.search.candidates.evaluator import Evaluator
from sqlfe.search.selection.holdout import Scores
from sqlfe.search.selection.weighing import Weighing
from sqlfe.search.task.splitting import HoldoutSplit

# What one chart can show: so many points on each of so many curves.
_POINTS = 20
_MAX_CURVES = 6


def held_out_predictions(
    weighings: Sequence[Weighing], parts: HoldoutSplit
) -> tuple[Holdout, tuple[Curve, ...]]:
    """`weighings` are the predictor, one on the root's own columns, and perhaps one on dated variables."""
    held = parts.held
    assert held is not None
    evaluator, context = Evaluator(held.examples), held.examples.context
    metric = metric_of(parts.learning.y, len(held.classes))

    def predicted(by: Weighing) -> np.ndarray:
        """A column for each class's probability, or a single one of numbers."""
        predictions = Predictions(context, results.described(by.entries, context), by.model, held.classes)
        formulas = predictions.probabilities or [predictions.prediction]
        return np.column_stack([values.data for values in evaluator.values(formulas).values()])

    full, *others = map(predicted, weighings)
    guesses = [p.argmax(axis=1) if metric == "accuracy" else p[:, -1] for p in (full, *others)]
    holdout = Scores(metric, parts.rule, parts.gap, held, guesses).holdout(1, 0, 2 if others[1:] else None)
    if not held.classes:
        return holdout, (_calibration(held.y, full[:, 0]),)
    sizes = np.bincount(held.y)
    shown = [1] if len(held.classes) == 2 else np.argsort(-sizes, kind="stable")[:_MAX_CURVES].tolist()
    return holdout, tuple(_gain(held.classes[j], held.y == j, full[:, j]) for j in shown if sizes[j])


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

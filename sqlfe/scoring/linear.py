"""Ridge and logistic regression, light enough to refit many times in a search.

A design is inputs x rows, and its first input is the constant 1. Predictions are outputs x rows.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController

MAX_DUMMIES = 64
_STEPS = 30


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """A block in which matrix products round the same way on any number of cores, and never spin."""
    return _libraries().limit(limits=1)


def inputs_of(column: np.ndarray, is_category: bool) -> np.ndarray:
    """A number, standardised and with its median for NaN, or indicators of the commonest category codes.

    >>> inputs_of(np.array([1.0, 3.0]), False).tolist()
    [[-1.0, 1.0]]
    """
    if is_category:
        counts = np.bincount(column)
        common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_DUMMIES)]
        return (column == common[1:, None]).astype(np.float64)
    missing = np.isnan(column)
    if missing.any():
        column = np.where(missing, 0 if missing.all() else np.median(column[~missing]), column)
    return ((column - column.mean()) / (column.std() or 1))[None]


def design(columns: Sequence[np.ndarray], is_category: Sequence[bool], rows: int) -> np.ndarray:
    return np.vstack([np.ones((1, rows)), *map(inputs_of, columns, is_category)])


def whitener(x: np.ndarray, penalty: float) -> np.ndarray:
    """The matrix whose product with `x` has orthonormal rows, but for the penalty on all but the first."""
    gram = x @ x.T
    gram[np.diag_indices(len(x))] += np.r_[1e-9, np.full(len(x) - 1, penalty)]
    lower = cholesky(gram, lower=True, check_finite=False)
    return solve_triangular(lower, np.eye(len(x)), lower=True, check_finite=False)


def predict(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Numbers if `weights` has one row, or else class probabilities."""
    scores = weights @ x
    if len(weights) == 1:
        return scores
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def fit(
    x: np.ndarray, y: np.ndarray, classes: int, penalty: float, start: np.ndarray | None = None
) -> np.ndarray:
    """Outputs x inputs weights. `classes` is 0 for a numerical target; `start` may lack the last inputs."""
    if not classes:
        white = whitener(x, penalty)
        return (white.T @ (white @ (x @ y)))[None]
    truth = y == np.arange(classes)[:, None]
    origin = np.zeros((classes, len(x)))
    if start is None:
        origin[:, 0] = np.log((truth.sum(axis=1) + 0.5) / len(y))
    else:
        origin[:, : start.shape[1]] = start
    first = predict(x, origin)
    # In these coordinates the curvature is nearly the identity, so a few steps are enough.
    white = whitener(x * np.sqrt((first * (1 - first)).sum(axis=0) / (classes - 1) + 1e-4), penalty)

    def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
        weights = origin + step.reshape(origin.shape) @ white
        predicted = predict(x, weights)
        weights[:, 0] = 0
        value = -np.log((predicted * truth).sum(axis=0) + 1e-300).sum() + penalty * (weights**2).sum() / 2
        return value, (((predicted - truth) @ x.T + penalty * weights) @ white.T).ravel()

    options = {"maxiter": _STEPS, "gtol": 0.1}
    found = minimize(loss, np.zeros(origin.size), jac=True, method="L-BFGS-B", options=options)
    return origin + found.x.reshape(origin.shape) @ white


def out_of_fold(
    columns: Sequence[np.ndarray], is_category: Sequence[bool], y: np.ndarray, classes: int, folds: np.ndarray
) -> np.ndarray:
    """Each row's prediction by a model fitted on the other folds: numbers, or rows x classes probabilities.

    `columns` hold doubles with NaN for missing values, or category codes.
    """
    x = design(columns, is_category, len(y))
    penalty = 1 + len(x) / 20
    predicted = np.empty((classes or 1, len(y)))
    weights = None
    with one_thread():
        for fold in np.unique(folds):
            held = folds == fold
            weights = fit(x.compress(~held, axis=1), y[~held], classes, penalty, weights)
            predicted[:, held] = predict(x.compress(held, axis=1), weights)
    return predicted.T if classes else predicted[0]

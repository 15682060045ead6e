"""A small LightGBM over binned columns: what it gets wrong, and which columns it leans on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import lightgbm
import numpy as np

from sqlfe.scoring.coarse import BINS, simplified
from sqlfe.scoring.gain import Residuals

# A split on a category needs this many rows on either side, or a tenth of them all.
_GROUP_ROWS = 100
# OpenMP threads spin against each other on a busy machine, so each model gets one. Folds run side by side.
SETTINGS = {
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "enable_bundle": False,
    "feature_pre_filter": False,
    "lambda_l2": 2.0,
    "cat_smooth": 20,
}
_AS_FLOAT = np.array([np.nan, *range(1, 256)], np.float32)


class Fit(NamedTuple):
    """Out-of-fold `residuals` and each row's `losses`, in nats. `usage` is folds x columns: the gain of
    the splits on each column."""

    residuals: Residuals
    losses: np.ndarray
    usage: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, predicted: np.ndarray, usage: np.ndarray) -> "Fit":
        """From numbers and their predictions, or from class codes and rows x classes of probabilities."""
        has_classes = predicted.ndim > 1
        losses = -np.log(predicted[np.arange(len(y)), y] + 1e-9) if has_classes else (predicted - y) ** 2 / 2
        return cls(Residuals.of(y, predicted), losses, usage)


def cross_fit(
    columns: Sequence[np.ndarray],
    is_category: Sequence[bool],
    y: np.ndarray,
    classes: int,
    folds: np.ndarray,
    *,
    trees: int = 40,
    leaves: int = 12,
    column_share: float = 0.5,
    seed: int = 0,
    weights: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
) -> Fit:
    """Fit on all folds but one, for each fold. `columns` are codes; `classes` is 0 for a numerical target.

    The model starts from the `offsets`, rows x outputs on the scale of the lumped or tamed target.
    """
    y, classes = simplified(y, bool(classes))
    codes = np.array(columns, np.uint8).reshape(len(columns), len(y))
    settings = (
        SETTINGS | objective(classes) | {"seed": seed, "num_leaves": leaves, "learning_rate": 6 / trees}
    )
    settings |= {"feature_fraction": column_share, "min_data_in_leaf": int(np.clip(len(y) // 40, 3, 30))}
    settings["min_data_per_group"] = min(_GROUP_ROWS, max(len(y) // 10, 1))
    categories = np.flatnonzero(is_category).tolist()
    # Bins are found on a table that holds each code, which spares LightGBM its own look at the rows.
    lowest, highest = codes.min(axis=1, keepdims=True), codes.max(axis=1, keepdims=True)
    each_code = _AS_FLOAT[np.maximum(np.arange(2 * BINS) % (1 + highest), lowest)]
    bins = lightgbm.Dataset(each_code.T, categorical_feature=categories, params=settings).construct()
    predicted = np.empty((len(y), classes) if classes else len(y))

    def table(rows: np.ndarray) -> lightgbm.Dataset:
        x = _AS_FLOAT[codes.compress(rows, axis=1)].T
        start = None if offsets is None else offsets[rows].ravel("F")
        weight = None if weights is None else weights[rows]
        return lightgbm.Dataset(
            x, y[rows], bins, weight, init_score=start, categorical_feature=categories, params=settings
        ).construct()

    def fit(held: np.ndarray, learning: lightgbm.Dataset, testing: lightgbm.Dataset) -> np.ndarray:
        model = lightgbm.Booster(settings, learning)
        model.add_valid(testing, "held")
        for _ in range(trees):
            model.update()

        def keep(found: np.ndarray, _: object) -> tuple[str, float, bool]:
            # Scores on binned rows are kept up during training: far cheaper than predicting afresh.
            predicted[held] = np.column_stack([1 - found, found]) if classes == 2 else found
            return "", 0.0, False

        model.eval_valid(keep)
        return model.feature_importance("gain")

    helds = [folds == fold for fold in np.unique(folds)]
    with ThreadPoolExecutor(2) as threads:
        if len(helds) == 2:
            # Handing rows over costs more than the fit, and two folds can do it side by side.
            testing = list(threads.map(table, helds))
            learning = testing[::-1]
        else:
            whole = table(np.ones(len(y), bool))
            testing = [whole.subset(np.flatnonzero(held).tolist()).construct() for held in helds]
            learning = [whole.subset(np.flatnonzero(~held).tolist()) for held in helds]
        usage = np.array(list(threads.map(fit, helds, learning, testing)))
    return Fit.of(y, predicted, usage)


def objective(classes: int) -> dict[str, object]:
    if classes > 2:
        return {"objective": "multiclass", "num_class": classes, "metric": "none"}
    return {"objective": "binary" if classes else "regression", "metric": "none"}

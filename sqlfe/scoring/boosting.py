"""A small LightGBM over binned columns: what it gets wrong, and which columns it leans on."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import lightgbm
import numpy as np

from sqlfe.scoring.coarse import lumped, tamed
from sqlfe.scoring.gain import Residuals

GROUP_ROWS = 100
# OpenMP threads spin against each other on a busy machine, so each model gets one. Folds run side by side.
SETTINGS = {
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
    "max_bin": 63,
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": 5_000,
    "enable_bundle": False,
    "feature_pre_filter": False,
    "lambda_l2": 2.0,
    "cat_smooth": 20,
}


class Fit(NamedTuple):
    """Out-of-fold `residuals` and each row's `losses`, in nats. `usage` is folds x columns: the gain of
    the splits on each column."""

    residuals: Residuals
    losses: np.ndarray
    usage: np.ndarray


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
    group_rows: int = GROUP_ROWS,
    seed: int = 0,
) -> Fit:
    """Fit on all folds but one, for each fold. `columns` are codes; `classes` is 0 for a numerical target.

    A split on a category needs `group_rows` rows on either side.
    """
    y, classes = lumped(y) if classes else (tamed(y), 0)
    x = np.array(columns, np.float32).reshape(len(columns), len(y)).T
    x[x == 0] = np.nan
    settings = (
        SETTINGS | objective(classes) | {"seed": seed, "num_leaves": leaves, "learning_rate": 6 / trees}
    )
    settings |= {"feature_fraction": column_share, "min_data_in_leaf": int(np.clip(len(y) // 40, 3, 30))}
    settings["min_data_per_group"] = group_rows
    categories = np.flatnonzero(is_category).tolist()
    data = lightgbm.Dataset(x, y, categorical_feature=categories, params=settings).construct()
    predicted = np.empty((len(y), classes) if classes else len(y))

    def fit(fold: int) -> np.ndarray:
        held = folds == fold
        learning, testing = (data.subset(np.flatnonzero(rows).tolist()) for rows in (~held, held))
        model = lightgbm.Booster(settings, learning)
        model.add_valid(testing.construct(), "held")
        for _ in range(trees):
            model.update()

        def keep(found: np.ndarray, _: object) -> tuple[str, float, bool]:
            # Scores on binned rows are kept up during training: far cheaper than predicting afresh.
            predicted[held] = np.column_stack([1 - found, found]) if classes == 2 else found
            return "", 0.0, False

        model.eval_valid(keep)
        return model.feature_importance("gain")

    with ThreadPoolExecutor(2) as threads:
        usage = np.array(list(threads.map(fit, np.unique(folds))))
    losses = -np.log(predicted[np.arange(len(y)), y] + 1e-9) if classes else (predicted - y) ** 2
    return Fit(Residuals.of(y, predicted), losses if classes else losses / 2, usage)


def objective(classes: int) -> dict[str, object]:
    if classes > 2:
        return {"objective": "multiclass", "num_class": classes, "metric": "none"}
    return {"objective": "binary" if classes else "regression", "metric": "none"}

"""The model that the features are for, as a scikit-learn estimator over a plain matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sqlfe.errors import TaskError
from sqlfe.search.values import Values

MAX_DUMMIES = 32


def check_suits(model: Any, has_classes: bool) -> None:
    """Refuse a classifier for numbers, and a regressor for classes."""
    if isinstance(model, BaseEstimator) and (is_regressor if has_classes else is_classifier)(model):
        task, other = ("classification", "regression") if has_classes else ("regression", "classification")
        raise TaskError(
            f"The model {type(model).__name__} is made for {other}, but the target calls for {task}. "
            "Pass another `model`, or set `task`."
        )


def matrix(columns: Sequence[Values]) -> np.ndarray:
    """Rows x columns: numbers with NaN, and categories as their codes."""
    return np.array([column.data for column in columns], np.float64).T


def fitted(
    model: Any, x: np.ndarray, is_category: Sequence[bool], y: np.ndarray, classes: bool, seed: int
) -> Any:
    """`model` ("trees", "linear" or an estimator) fitted on a `matrix`."""
    categories = np.flatnonzero(is_category).tolist()
    if model == "trees":
        trees = (LGBMClassifier if classes else LGBMRegressor)(
            n_estimators=80,
            num_leaves=15,
            colsample_bytree=0.5,
            min_child_samples=int(np.clip(len(y) // 20, 2, 20)),
            max_bin=63,
            subsample_for_bin=10_000,
            n_jobs=1,
            random_state=seed,
            verbose=-1,
        )
        return trees.fit(x, y, categorical_feature=categories)
    if model == "linear":
        model = LogisticRegression(max_iter=200) if classes else RidgeCV(np.logspace(-3, 3, 7))
    dummies = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_DUMMIES, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    encoder = ColumnTransformer([("categories", dummies, categories)], remainder=numbers)
    return make_pipeline(encoder, clone(model)).fit(x, y)
